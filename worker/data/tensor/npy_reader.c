/* A .npy file as a table. A matrix is a table of numbered columns, of which one may be the label. Beside a
 * label file, and with more axes, each row is one tensor. */
#include <stdlib.h>
#include <string.h>

#include "base/json.h"
#include "base/memory.h"
#include "worker/data/reader.h"
#include "worker/data/tensor/npy_file.h"

#define TENSOR_NAME "features"

enum { PART_BYTES = 8 << 20, BLOCK_BYTES = 256 << 10, STRIPS_BYTES = 2 << 20, MOST_COLUMNS = 1 << 20 };

struct npy_reader {
    struct reader base;
    struct npy_file data, labels; /* Without a label file, `labels` has no path. */
    char *labels_path;
    bool as_tensor;
    struct field *fields; /* NULL where they are the first file's. */
    size_t part_rows;
    atomic_llong *ticks;
};

struct npy_cursor {
    struct reader_cursor base;
    struct npy_stream data, labels;
    size_t block, block_end; /* The rows that the streams hold. */
    size_t first, next, end; /* The last read's first row, the next one's, and the part's end. */
    size_t pick_count, *fields;
    struct tensor_store *stores;
    struct column *columns;
    uint32_t *starts;
    bool needs_data, needs_labels;
};

static bool recognise(const struct input *in)
{
    return in->head_length >= 6 && memcmp(in->head, NPY_MAGIC, 6) == 0;
}

static ls_status describe_labels(struct npy_reader *reader, const char *path, struct ls_error *err)
{
    struct input *in = NULL;
    reader->labels_path = memory_string(path);
    ls_status rc = input_open(reader->labels_path, reader->ticks, &in, err);
    if (rc == LS_OK)
        rc = npy_file_describe(in, &reader->labels, err);
    input_close(in);
    if (rc == LS_OK && reader->labels.row_items != 1)
        rc = ls_fail(err, LS_INVALID,
                     "it has %zu values a row, and a label is one; argmax turns one-hot rows into labels",
                     reader->labels.row_items);
    if (rc == LS_OK && reader->labels.rows != reader->data.rows)
        rc = ls_fail(err, LS_INVALID, "it has %zu labels for %zu rows", reader->labels.rows,
                     reader->data.rows);
    return rc == LS_OK ? rc : ls_wrap(err, rc, "the label file %s", path);
}

/* Whoever asks a matrix for one feature by name, whatever the name, wants its rows whole. */
static bool wants_tensor(const struct npy_reader *reader, const struct table_request *request)
{
    size_t numbers = 0, names = 0;
    const cJSON *features = request->features ? request->features : request->columns, *feature;
    cJSON_ArrayForEach(feature, features) {
        const char *name = cJSON_GetStringValue(feature);
        if (text_equal(name, TENSOR_NAME))
            return true;
        if (!name || !name[strspn(name, "0123456789")])
            numbers++;
        else
            names += !text_equal(name, "label");
    }
    if (reader->data.header.type.axes > 2)
        return true;
    return numbers == 0 && (names ? names == 1 && reader->data.row_items > 1 : reader->labels_path != NULL);
}

static struct field make_field(char *name, const struct npy_header *header, bool as_tensor)
{
    struct tensor_type type = npy_type_from(header, as_tensor ? 1 : header->type.axes);
    struct field field = { .name = name,
                           .element = type.element,
                           .meaning = type.meaning,
                           .form = type.axes ? FORM_LIST : FORM_SINGLE,
                           .axes = type.axes,
                           .raw = type.element != ELEMENT_STRING,
                           .stored = memory_string(type.stored) };
    memcpy(field.shape, type.shape, type.axes * sizeof *type.shape);
    return field;
}

static bool rows_are_alike(const struct npy_file *a, const struct npy_file *b)
{
    const struct tensor_type *x = &a->header.type, *y = &b->header.type;
    return strcmp(x->stored, y->stored) == 0 && x->axes == y->axes &&
           memcmp(x->shape + 1, y->shape + 1, sizeof x->shape - sizeof *x->shape) == 0;
}

static ls_status make_schema(struct npy_reader *reader, const struct npy_reader *first, struct ls_error *err)
{
    if (first && rows_are_alike(&reader->data, &first->data) &&
        rows_are_alike(&reader->labels, &first->labels)) {
        reader->base.schema = first->base.schema;
        return LS_OK;
    }
    size_t count = reader->as_tensor ? 1 : reader->data.row_items;
    if (count > MOST_COLUMNS)
        return ls_fail(err, LS_INVALID,
                       "it has more than the limit of %d columns; put the labels in a file of their own",
                       MOST_COLUMNS);
    struct field *fields = reader->fields = memory_new(count + 1, sizeof *fields);
    for (size_t i = 0; i < count; i++)
        fields[i] = make_field(reader->as_tensor ? memory_string(TENSOR_NAME) : text_format("%zu", i),
                               &reader->data.header, reader->as_tensor);
    if (reader->labels_path)
        fields[count] = make_field(memory_string("label"), &reader->labels.header, false);
    reader->base.schema = (struct table_schema){ .format = reader_npy.name,
                                                 .fields = fields,
                                                 .field_count = count + (reader->labels_path != NULL),
                                                 .named = reader->as_tensor,
                                                 .label = reader->labels_path ? (ptrdiff_t)count : -1 };
    return LS_OK;
}

static void close_reader(struct reader *base)
{
    struct npy_reader *reader = (struct npy_reader *)base;
    for (size_t i = 0; reader->fields && i < base->schema.field_count; i++) {
        free(reader->fields[i].name);
        free(reader->fields[i].stored);
    }
    free(reader->fields);
    free(reader->labels_path);
    free(reader);
}

static ls_status open_reader(const struct reader_request *request, struct reader **out, struct ls_error *err)
{
    struct npy_reader *reader = memory_new(1, sizeof *reader);
    reader->base.ops = &reader_npy;
    reader->ticks = request->table->ticks;
    ls_status rc = npy_file_describe(request->in, &reader->data, err);
    if (rc == LS_OK && request->labels_path)
        rc = describe_labels(reader, request->labels_path, err);
    reader->as_tensor = wants_tensor(reader, request->table);
    if (rc == LS_OK)
        rc = make_schema(reader, (const struct npy_reader *)request->first, err);
    if (rc != LS_OK) {
        close_reader(&reader->base);
        return rc;
    }
    const struct npy_file *data = &reader->data;
    reader->part_rows = LS_MAX(data->gzipped ? data->rows : PART_BYTES / data->row_bytes, 1);
    reader->base.part_count = (data->rows + reader->part_rows - 1) / reader->part_rows;
    *out = &reader->base;
    return LS_OK;
}

static struct table_part describe_part(const struct reader *base, size_t part)
{
    const struct npy_reader *reader = (const struct npy_reader *)base;
    const struct npy_file *data = &reader->data;
    size_t rows = LS_MIN(reader->part_rows, data->rows - part * reader->part_rows);
    return (struct table_part){ data->path, data->gzipped ? data->stored_bytes : rows * data->row_bytes,
                                (int64_t)rows };
}

static ls_status open_cursor(const struct reader *base, size_t part, const struct table_pick *picks,
                             size_t pick_count, struct reader_cursor **out, struct ls_error *err)
{
    (void)err;
    const struct npy_reader *reader = (const struct npy_reader *)base;
    struct npy_cursor *cursor = memory_new(1, sizeof *cursor);
    size_t first = part * reader->part_rows;
    *cursor = (struct npy_cursor){ .base.reader = base,
                                   .data = { .file = &reader->data, .ticks = reader->ticks },
                                   .labels = { .file = &reader->labels, .ticks = reader->ticks },
                                   .block_end = first,
                                   .next = first,
                                   .end = first + (size_t)describe_part(base, part).rows,
                                   .pick_count = pick_count,
                                   .fields = memory_new(pick_count, sizeof *cursor->fields),
                                   .stores = memory_new(pick_count, sizeof *cursor->stores),
                                   .columns = memory_new(pick_count, sizeof *cursor->columns) };
    for (size_t i = 0; i < pick_count; i++) {
        cursor->fields[i] = picks[i].field;
        cursor->columns[i].field = &base->schema.fields[picks[i].field];
        *((ptrdiff_t)picks[i].field == base->schema.label ? &cursor->needs_labels : &cursor->needs_data) =
            true;
    }
    *out = &cursor->base;
    return LS_OK;
}

static ls_status read_block(struct npy_cursor *cursor, struct ls_error *err)
{
    const struct npy_file *data = cursor->data.file, *labels = cursor->labels.file;
    size_t bytes = data->header.fortran_order ? STRIPS_BYTES : BLOCK_BYTES;
    size_t count =
        LS_MIN(LS_MAX(bytes / (data->row_bytes + labels->row_bytes), 1), cursor->end - cursor->next);
    if (!cursor->starts) { /* The first block is the largest. */
        cursor->starts = memory_new(count + 1, sizeof *cursor->starts);
        for (size_t row = 0; row <= count; row++)
            cursor->starts[row] = (uint32_t)(row * data->row_items);
    }
    cursor->block = cursor->next;
    cursor->block_end = cursor->next + count;
    ls_status rc = cursor->needs_data ? npy_stream_read(&cursor->data, cursor->block, count, err) : LS_OK;
    if (rc != LS_OK || !cursor->needs_labels)
        return rc;
    rc = npy_stream_read(&cursor->labels, cursor->block, count, err);
    return rc == LS_OK ? rc : ls_wrap(err, rc, "the label file %s", labels->path);
}

static ls_status fill_column(struct npy_cursor *cursor, size_t pick, size_t count, struct ls_error *err)
{
    struct column *column = &cursor->columns[pick];
    bool is_label = (ptrdiff_t)cursor->fields[pick] == cursor->base.reader->schema.label;
    const struct npy_stream *stream = is_label ? &cursor->labels : &cursor->data;
    const struct npy_file *file = stream->file;
    const char *items = stream->rows + (cursor->next - cursor->block) * file->row_bytes +
                        (is_label ? 0 : cursor->fields[pick] * file->header.item_size);
    bool is_tensor = column->field->form == FORM_LIST;
    tensor_store_clear(&cursor->stores[pick]);
    ls_status rc = npy_convert(&file->header, items, is_tensor ? count * file->row_items : count,
                               is_tensor ? 1 : file->row_items, &cursor->stores[pick], err);
    column->starts = is_tensor ? cursor->starts : NULL;
    tensor_store_show(&cursor->stores[pick], column->field->element, column);
    return rc;
}

static ls_status read_rows(struct reader_cursor *base, size_t most, struct rows *out, struct ls_error *err)
{
    struct npy_cursor *cursor = (struct npy_cursor *)base;
    ls_status rc =
        cursor->next == cursor->block_end && cursor->next < cursor->end ? read_block(cursor, err) : LS_OK;
    size_t count = LS_MIN(most, cursor->block_end - cursor->next);
    for (size_t i = 0; rc == LS_OK && count > 0 && i < cursor->pick_count; i++)
        rc = fill_column(cursor, i, count, err);
    cursor->first = cursor->next;
    cursor->next += count;
    *out = (struct rows){ count, cursor->columns };
    return rc;
}

static void blame(const struct reader_cursor *base, size_t row, struct ls_error *err)
{
    ls_error_prefix(err, "row %zu", ((const struct npy_cursor *)base)->first + row + 1);
}

static void close_cursor(struct reader_cursor *base)
{
    struct npy_cursor *cursor = (struct npy_cursor *)base;
    npy_stream_close(&cursor->data);
    npy_stream_close(&cursor->labels);
    for (size_t i = 0; i < cursor->pick_count; i++)
        tensor_store_free(&cursor->stores[i]);
    free(cursor->fields);
    free(cursor->stores);
    free(cursor->columns);
    free(cursor->starts);
    free(cursor);
}

const struct reader_ops reader_npy = {
    .name = "npy",
    .has_label_file = true,
    .recognise = recognise,
    .open = open_reader,
    .close = close_reader,
    .part = describe_part,
    .cursor_open = open_cursor,
    .cursor_read = read_rows,
    .cursor_blame = blame,
    .cursor_close = close_cursor,
};
