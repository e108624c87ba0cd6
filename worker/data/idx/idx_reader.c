/* An IDX file of features, and one of labels beside it. They are one part if either is gzipped. */
#include <stdlib.h>

#include "base/memory.h"
#include "worker/data/idx/idx_file.h"
#include "worker/data/reader.h"

enum { FEATURES, LABEL };
enum { PART_BYTES = 4 << 20, READ_BYTES = 256 << 10 };

struct idx_reader {
    struct reader base;
    struct idx_file files[2];
    struct field fields[2];
    size_t part_rows;
    atomic_llong *ticks;
};

struct idx_cursor {
    struct reader_cursor base;
    struct input *inputs[2]; /* NULL for a file that is not asked for. */
    struct column_buffer buffers[2];
    size_t first, next, end; /* Rows of the file; the last read began at `first`. */
    size_t pick_count, *picked;
    struct column *columns;
};

static ls_status describe_labels(struct idx_reader *reader, const char *path, struct ls_error *err)
{
    struct idx_file *labels = &reader->files[LABEL];
    struct input *in = NULL;
    ls_status rc = input_open(path, reader->ticks, &in, err);
    if (rc == LS_OK)
        rc = idx_describe(in, labels, err);
    input_close(in);
    if (rc == LS_OK && labels->width != 1)
        rc = ls_fail(err, LS_INVALID, "has %zu values in a row, not one; are `path` and `labels` swapped?",
                     labels->width);
    if (rc == LS_OK && labels->rows != reader->files[FEATURES].rows)
        rc = ls_fail(err, LS_INVALID, "has %zu labels for %zu rows", labels->rows,
                     reader->files[FEATURES].rows);
    reader->fields[LABEL] = (struct field){
        .name = "label", .element = labels->field.element, .raw = true, .stored = labels->field.stored
    };
    return rc == LS_OK ? rc : ls_wrap(err, rc, "labels %s", path);
}

static ls_status open_idx(const struct reader_request *request, struct reader **out, struct ls_error *err)
{
    struct idx_reader *reader = memory_new(1, sizeof *reader);
    const struct idx_file *file = &reader->files[FEATURES];
    reader->ticks = request->table->ticks;
    ls_status rc = idx_describe(request->in, &reader->files[FEATURES], err);
    if (rc == LS_OK && request->labels_path)
        rc = describe_labels(reader, request->labels_path, err);
    if (rc != LS_OK) {
        free(reader);
        return rc;
    }
    reader->fields[FEATURES] = file->field;
    reader->fields[FEATURES].name = "features";
    reader->fields[FEATURES].form = FORM_LIST;
    reader->fields[FEATURES].meaning = file->field.element == ELEMENT_BYTE ? MEANING_PIXEL : MEANING_NUMBER;
    bool whole = file->gzipped || reader->files[LABEL].gzipped;
    reader->part_rows = LS_MAX(whole ? file->rows : PART_BYTES / file->row_bytes, (size_t)1);
    reader->base.part_count = (file->rows + reader->part_rows - 1) / reader->part_rows;
    reader->base.schema = (struct table_schema){
        .fields = reader->fields,
        .field_count = request->labels_path ? 2 : 1,
        .named = true,
        .label = request->labels_path ? LABEL : -1,
    };
    *out = &reader->base;
    return LS_OK;
}

static void close_idx(struct reader *reader)
{
    free(reader);
}

static struct table_part describe_part(const struct reader *base, size_t part)
{
    const struct idx_reader *reader = (const struct idx_reader *)base;
    const struct idx_file *file = &reader->files[FEATURES];
    size_t rows = LS_MIN(reader->part_rows, file->rows - part * reader->part_rows);
    return (struct table_part){
        .path = file->path,
        .stored_bytes = file->gzipped ? file->stored_bytes : rows * file->row_bytes,
        .rows = (int64_t)rows,
    };
}

static void close_cursor(struct reader_cursor *base)
{
    struct idx_cursor *cursor = (struct idx_cursor *)base;
    for (size_t i = 0; i < LS_COUNT(cursor->inputs); i++) {
        input_close(cursor->inputs[i]);
        column_buffer_free(&cursor->buffers[i]);
    }
    free(cursor->picked);
    free(cursor->columns);
    free(cursor);
}

static ls_status name_file(const struct idx_reader *reader, size_t field, ls_status rc, struct ls_error *err)
{
    return rc != LS_OK && field == LABEL ? ls_wrap(err, rc, "labels %s", reader->files[LABEL].path) : rc;
}

static ls_status open_cursor(const struct reader *base, size_t part, const struct table_pick *picks,
                             size_t pick_count, struct reader_cursor **out, struct ls_error *err)
{
    const struct idx_reader *reader = (const struct idx_reader *)base;
    struct idx_cursor *cursor = memory_new(1, sizeof *cursor);
    cursor->base.reader = base;
    cursor->next = part * reader->part_rows;
    cursor->end = cursor->next + (size_t)describe_part(base, part).rows;
    cursor->pick_count = pick_count;
    cursor->picked = memory_new(pick_count + 1, sizeof *cursor->picked);
    cursor->columns = memory_new(pick_count + 1, sizeof *cursor->columns);
    ls_status rc = LS_OK;
    for (size_t i = 0; rc == LS_OK && i < pick_count; i++) {
        size_t field = cursor->picked[i] = picks[i].field;
        cursor->buffers[field].field = &reader->fields[field];
        if (!cursor->inputs[field])
            rc = idx_open_at(&reader->files[field], cursor->next, reader->ticks, &cursor->inputs[field], err);
        rc = name_file(reader, field, rc, err);
    }
    if (rc == LS_OK)
        *out = &cursor->base;
    else
        close_cursor(&cursor->base);
    return rc;
}

static ls_status read_rows(struct reader_cursor *base, size_t most, struct rows *out, struct ls_error *err)
{
    struct idx_cursor *cursor = (struct idx_cursor *)base;
    const struct idx_reader *reader = (const struct idx_reader *)base->reader;
    size_t fitting = READ_BYTES / (cursor->inputs[FEATURES] ? reader->files[FEATURES].row_bytes : 1) + 1;
    size_t count = LS_MIN(LS_MIN(most, fitting), cursor->end - cursor->next);
    for (size_t field = 0; count > 0 && field < LS_COUNT(cursor->inputs); field++) {
        struct input *in = cursor->inputs[field];
        ls_status rc =
            in ? idx_read(&reader->files[field], in, cursor->next, count, &cursor->buffers[field], err)
               : LS_OK;
        if (rc != LS_OK)
            return name_file(reader, field, rc, err);
    }
    for (size_t i = 0; i < cursor->pick_count; i++)
        cursor->columns[i] = column_buffer_view(&cursor->buffers[cursor->picked[i]]);
    cursor->first = cursor->next;
    cursor->next += count;
    *out = (struct rows){ count, cursor->columns };
    return LS_OK;
}

static void blame(const struct reader_cursor *cursor, size_t row, struct ls_error *err)
{
    ls_error_prefix(err, "row %zu", ((const struct idx_cursor *)cursor)->first + row + 1);
}

const struct reader_ops reader_idx = {
    .name = "idx",
    .has_label_file = true,
    .recognise = idx_recognise,
    .open = open_idx,
    .close = close_idx,
    .part = describe_part,
    .cursor_open = open_cursor,
    .cursor_read = read_rows,
    .cursor_blame = blame,
    .cursor_close = close_cursor,
};
