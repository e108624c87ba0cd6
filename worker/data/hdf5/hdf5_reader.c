/* An HDF5 file, whose datasets are the columns. Only a sandbox's children call the library, so a damaged file
 * is an error, and the run is not restarted in vain. */
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/memory.h"
#include "worker/data/builder.h"
#include "worker/data/column_buffer.h"
#include "worker/data/hdf5/hdf5_jobs.h"
#include "worker/data/reader.h"

enum { PART_BYTES = 16 << 20, SLAB_BYTES = 512 << 10, LONGEST_NAME = 1 << 20 };

struct hdf5_reader {
    struct reader base;
    struct sandbox sandbox;
    bool owns_sandbox; /* The source's first file does. */
    const char *path;
    atomic_llong *ticks;
    struct field *fields;
    struct hdf5_column **columns; /* Each is followed by its name. */
    size_t rows, part_rows;
    uint64_t stored_bytes;
};

struct hdf5_cursor {
    struct reader_cursor base;
    int socket;
    struct hdf5_order order;
    size_t first, next, slab_first, slab_end; /* Rows of the file; the last read began at `first`. */
    struct column_buffer *slabs;
    struct column *columns;
};

static ls_status refuse_answer(struct ls_error *err)
{
    return ls_fail(err, LS_INVALID, "is damaged: its shapes contradict each other");
}

/* `picks` has order->column_count items. */
static ls_status start_job(const struct hdf5_reader *reader, const struct hdf5_order *order,
                           const struct table_pick *picks, int *socket, struct ls_error *err)
{
    struct text message = { 0 };
    text_append(&message, order, sizeof *order);
    text_append(&message, reader->path, strlen(reader->path) + 1);
    for (size_t i = 0; i < order->column_count; i++)
        text_append(&message, reader->columns[picks[i].field],
                    sizeof(struct hdf5_column) + strlen(reader->fields[picks[i].field].name) + 1);
    ls_status rc = sandbox_connect(&reader->sandbox, socket, err);
    if (rc == LS_OK)
        rc = sandbox_send(*socket, message.data, message.length, err);
    text_free(&message);
    return rc;
}

static bool is_sound(const struct hdf5_column *column)
{
    if (column->element > ELEMENT_DOUBLE || column->axes > FIELD_MOST_AXES || column->rows > INT64_MAX ||
        column->chunk_rows > INT64_MAX || !memchr(column->stored, '\0', sizeof column->stored))
        return false;
    size_t width = 1;
    for (size_t axis = 0; axis < column->axes; axis++)
        if (__builtin_mul_overflow(width, column->shape[axis], &width))
            return false;
    return width == column->width;
}

static ls_status receive_column(struct hdf5_reader *reader, int socket, size_t length, struct ls_error *err)
{
    if (length < sizeof(struct hdf5_column) || length > LONGEST_NAME)
        return refuse_answer(err);
    size_t index = reader->base.schema.field_count++;
    reader->columns = memory_resize(reader->columns, index + 1, sizeof(struct hdf5_column *));
    reader->fields = memory_resize(reader->fields, index + 1, sizeof *reader->fields);
    struct hdf5_column *column = reader->columns[index] = memory_new(length + 1, 1);
    ls_status rc = sandbox_receive(socket, column, length, err);
    if (rc != LS_OK)
        return rc;
    if (!is_sound(column) || (index > 0 && column->rows != reader->rows))
        return refuse_answer(err);
    if (column->width > DATASET_MOST_FEATURES)
        return ls_fail(err, LS_INVALID, "a row has more than the limit of %d features",
                       DATASET_MOST_FEATURES);
    reader->fields[index] = (struct field){
        .name = (char *)(column + 1),
        .element = column->element,
        /* Only images are pixels; a table of bytes is counts or flags. */
        .meaning = column->element == ELEMENT_BYTE && column->axes >= 2 ? MEANING_PIXEL : MEANING_NUMBER,
        .form = column->axes ? FORM_LIST : FORM_SINGLE,
        .axes = column->axes,
        .raw = true,
        .stored = column->stored,
    };
    memcpy(reader->fields[index].shape, column->shape, sizeof column->shape);
    reader->rows = column->rows;
    if (column->is_label)
        reader->base.schema.label = (ptrdiff_t)index;
    return LS_OK;
}

static ls_status receive_schema(struct hdf5_reader *reader, struct ls_error *err)
{
    int socket = -1;
    ls_status rc = start_job(reader, &(struct hdf5_order){ 0 }, NULL, &socket, err);
    for (size_t length = 1; rc == LS_OK && length > 0;) {
        rc = sandbox_await(socket, reader->ticks, &length, err);
        if (rc == LS_OK && length > 0)
            rc = receive_column(reader, socket, length, err);
    }
    if (socket >= 0)
        close(socket);
    reader->base.schema.fields = reader->fields;
    return rc;
}

/* Parts end with the chunks of the widest dataset. A gzipped file is inflated for each, so it has one. */
static void cut_parts(struct hdf5_reader *reader, bool gzipped)
{
    size_t row_bytes = 0, widest = 0, chunk_rows = 1;
    for (size_t i = 0; i < reader->base.schema.field_count; i++) {
        size_t bytes = reader->columns[i]->width * element_size(reader->columns[i]->element);
        row_bytes += bytes;
        if (bytes > widest)
            widest = bytes, chunk_rows = LS_MAX(reader->columns[i]->chunk_rows, (size_t)1);
    }
    size_t chunks = LS_MAX(PART_BYTES / LS_MAX(row_bytes, (size_t)1) / chunk_rows, (size_t)1);
    reader->part_rows = gzipped ? LS_MAX(reader->rows, (size_t)1) : chunks * chunk_rows;
    reader->base.part_count = (reader->rows + reader->part_rows - 1) / reader->part_rows;
}

static void close_hdf5(struct reader *base)
{
    struct hdf5_reader *reader = (struct hdf5_reader *)base;
    if (reader->owns_sandbox)
        sandbox_stop(&reader->sandbox);
    for (size_t i = 0; i < base->schema.field_count; i++)
        free(reader->columns[i]);
    free(reader->columns);
    free(reader->fields);
    free(reader);
}

static ls_status open_hdf5(const struct reader_request *request, struct reader **out, struct ls_error *err)
{
    struct hdf5_reader *reader = memory_new(1, sizeof *reader);
    reader->base.schema = (struct table_schema){ .named = true, .label = -1 };
    reader->path = request->in->path;
    reader->ticks = request->table->ticks;
    reader->stored_bytes = request->in->stored_bytes;
    ls_status rc = LS_OK;
    if (request->first)
        reader->sandbox = ((const struct hdf5_reader *)request->first)->sandbox;
    else
        rc = sandbox_start(hdf5_run_job, request->table, &reader->sandbox, err);
    reader->owns_sandbox = !request->first && rc == LS_OK;
    if (rc == LS_OK)
        rc = receive_schema(reader, err);
    if (rc != LS_OK) {
        close_hdf5(&reader->base);
        return rc;
    }
    cut_parts(reader, request->in->gzip);
    *out = &reader->base;
    return LS_OK;
}

static struct table_part describe_part(const struct reader *base, size_t part)
{
    const struct hdf5_reader *reader = (const struct hdf5_reader *)base;
    size_t rows = LS_MIN(reader->part_rows, reader->rows - part * reader->part_rows);
    return (struct table_part){
        .path = reader->path,
        .stored_bytes = (uint64_t)((double)reader->stored_bytes * (double)rows / (double)reader->rows),
        .rows = (int64_t)rows,
    };
}

static void close_cursor(struct reader_cursor *base)
{
    struct hdf5_cursor *cursor = (struct hdf5_cursor *)base;
    if (cursor->socket >= 0)
        close(cursor->socket);
    for (size_t i = 0; i < cursor->order.column_count; i++)
        column_buffer_free(&cursor->slabs[i]);
    free(cursor->slabs);
    free(cursor->columns);
    free(cursor);
}

static ls_status open_cursor(const struct reader *base, size_t part, const struct table_pick *picks,
                             size_t pick_count, struct reader_cursor **out, struct ls_error *err)
{
    const struct hdf5_reader *reader = (const struct hdf5_reader *)base;
    struct hdf5_cursor *cursor = memory_new(1, sizeof *cursor);
    *cursor = (struct hdf5_cursor){ .base.reader = base, .socket = -1, .order.column_count = pick_count };
    cursor->slabs = memory_new(pick_count + 1, sizeof *cursor->slabs);
    cursor->columns = memory_new(pick_count + 1, sizeof *cursor->columns);
    size_t row_bytes = 1;
    for (size_t i = 0; i < pick_count; i++) {
        const struct hdf5_column *column = reader->columns[picks[i].field];
        cursor->slabs[i].field = &reader->fields[picks[i].field];
        row_bytes += column->width * element_size(column->element);
    }
    cursor->next = cursor->slab_end = cursor->order.first_row = part * reader->part_rows;
    cursor->order.end_row = cursor->next + (size_t)describe_part(base, part).rows;
    cursor->order.slab_rows = SLAB_BYTES / row_bytes + 1;
    ls_status rc = pick_count ? start_job(reader, &cursor->order, picks, &cursor->socket, err) : LS_OK;
    if (rc == LS_OK)
        *out = &cursor->base;
    else
        close_cursor(&cursor->base);
    return rc;
}

static ls_status receive_slab(const struct hdf5_cursor *cursor, struct column_buffer *slab,
                              struct ls_error *err)
{
    const struct hdf5_reader *reader = (const struct hdf5_reader *)cursor->base.reader;
    size_t rows = cursor->slab_end - cursor->slab_first, length = 0;
    size_t width = reader->columns[slab->field - reader->fields]->width;
    column_buffer_clear(slab);
    ls_status rc = width ? sandbox_await(cursor->socket, reader->ticks, &length, err) : LS_OK;
    if (rc == LS_OK && length != rows * width * element_size(slab->field->element))
        rc = refuse_answer(err);
    if (rc == LS_OK)
        rc = column_buffer_reserve(slab, rows, rows * width, err);
    if (rc == LS_OK)
        rc = sandbox_receive(cursor->socket, slab->values.any, length, err);
    if (rc == LS_OK)
        column_buffer_end_rows(slab, rows, width);
    return rc;
}

static ls_status read_rows(struct reader_cursor *base, size_t most, struct rows *out, struct ls_error *err)
{
    struct hdf5_cursor *cursor = (struct hdf5_cursor *)base;
    if (cursor->next == cursor->slab_end && cursor->next < cursor->order.end_row) {
        cursor->slab_first = cursor->next;
        cursor->slab_end = LS_MIN(cursor->next + cursor->order.slab_rows, cursor->order.end_row);
        for (size_t i = 0; i < cursor->order.column_count; i++) {
            ls_status rc = receive_slab(cursor, &cursor->slabs[i], err);
            if (rc != LS_OK)
                return rc;
        }
    }
    for (size_t i = 0; i < cursor->order.column_count; i++) {
        const struct column_buffer *slab = &cursor->slabs[i];
        size_t passed = (cursor->next - cursor->slab_first) * (slab->count / slab->rows);
        cursor->columns[i] = column_buffer_view(slab); /* Rows are equally wide, so `starts` fits anywhere. */
        cursor->columns[i].values.bytes += passed * element_size(slab->field->element);
    }
    *out = (struct rows){ LS_MIN(most, cursor->slab_end - cursor->next), cursor->columns };
    cursor->first = cursor->next;
    cursor->next += out->count;
    return LS_OK;
}

static void blame(const struct reader_cursor *cursor, size_t row, struct ls_error *err)
{
    ls_error_prefix(err, "row [%zu]", ((const struct hdf5_cursor *)cursor)->first + row);
}

/* A user block, such as MATLAB's, moves the signature to a power of two from 512. */
static bool recognise(const struct input *in)
{
    for (size_t at = 0; at + 8 <= in->head_length; at = at ? 2 * at : 512)
        if (memcmp(in->head + at, "\x89HDF\r\n\x1a\n", 8) == 0)
            return true;
    return false;
}

const struct reader_ops reader_hdf5 = {
    .name = "hdf5",
    .recognise = recognise,
    .open = open_hdf5,
    .close = close_hdf5,
    .part = describe_part,
    .cursor_open = open_cursor,
    .cursor_read = read_rows,
    .cursor_blame = blame,
    .cursor_close = close_cursor,
};
