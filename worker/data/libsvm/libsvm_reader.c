/* A LIBSVM file, in ranges of lines. */
#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "worker/data/libsvm/libsvm_line.h"
#include "worker/data/reader.h"
#include "worker/data/text/ranges.h"

enum { FEATURES, LABEL };
enum { READ_ROWS = 4096, READ_ENTRIES = 64 << 10 };

static const struct field fields[] = {
    [FEATURES] = { "features", ELEMENT_FLOAT, .form = FORM_SPARSE, .raw = true, .stored = "index:value" },
    [LABEL] = { "label", ELEMENT_FLOAT, .raw = true, .stored = "number" },
};

struct libsvm_reader {
    struct reader base;
    struct ranges file;
};

struct libsvm_cursor {
    struct reader_cursor base;
    struct range range;
    struct column_buffer features;
    float labels[READ_ROWS];
    size_t lines[READ_ROWS];
    bool needs_label; /* Rows to predict on may have none. */
    size_t pick_count;
    struct column columns[];
};

static ls_status open_libsvm(const struct reader_request *request, struct reader **out, struct ls_error *err)
{
    struct ranges file;
    ls_status rc = ranges_open(request->in, NULL, &file, err);
    if (rc != LS_OK)
        return rc;
    struct libsvm_reader *reader = memory_new(1, sizeof *reader);
    reader->file = file;
    reader->base.part_count = file.count;
    reader->base.schema = (struct table_schema){
        .fields = fields, .field_count = LS_COUNT(fields), .named = true, .label = LABEL
    };
    *out = &reader->base;
    return LS_OK;
}

static void close_libsvm(struct reader *reader)
{
    free(reader);
}

static struct table_part describe_part(const struct reader *reader, size_t part)
{
    return ranges_part(&((const struct libsvm_reader *)reader)->file, part);
}

static void close_cursor(struct reader_cursor *base)
{
    struct libsvm_cursor *cursor = (struct libsvm_cursor *)base;
    range_close(&cursor->range);
    column_buffer_free(&cursor->features);
    free(cursor);
}

static ls_status open_cursor(const struct reader *reader, size_t part, const struct table_pick *picks,
                             size_t pick_count, struct reader_cursor **out, struct ls_error *err)
{
    struct libsvm_cursor *cursor = memory_new(1, sizeof *cursor + pick_count * sizeof *cursor->columns);
    cursor->base.reader = reader;
    cursor->features.field = &fields[FEATURES];
    cursor->pick_count = pick_count;
    for (size_t i = 0; i < pick_count; i++)
        cursor->columns[i] = (struct column){ &fields[picks[i].field], .values.floats = cursor->labels };
    for (size_t i = 0; i < pick_count; i++)
        cursor->needs_label |= picks[i].field == LABEL;
    ls_status rc = range_open(&((const struct libsvm_reader *)reader)->file, part, &cursor->range, err);
    if (rc == LS_OK)
        *out = &cursor->base;
    else
        close_cursor(&cursor->base);
    return rc;
}

static ls_status parse_rows(struct libsvm_cursor *cursor, size_t most, struct ls_error *err)
{
    struct range *range = &cursor->range;
    struct column_buffer *features = &cursor->features;
    while (features->rows < most && features->count < READ_ENTRIES) {
        ls_status rc = range->at == range->end ? range_fill(range, err) : LS_OK;
        if (rc != LS_OK || range->at == range->end)
            return rc;
        size_t length = (size_t)((const char *)rawmemchr(range->at, '\n') - range->at);
        cursor->lines[features->rows] = range->line;
        rc = libsvm_parse_line(range->at, length, cursor->needs_label, &cursor->labels[features->rows],
                               features, err);
        if (rc != LS_OK)
            return rc == LS_INVALID ? range_refuse(range, range->line, err) : rc;
        range->at += length + 1;
        range->line++;
    }
    return LS_OK;
}

static ls_status read_rows(struct reader_cursor *base, size_t most, struct rows *out, struct ls_error *err)
{
    struct libsvm_cursor *cursor = (struct libsvm_cursor *)base;
    column_buffer_clear(&cursor->features);
    ls_status rc = parse_rows(cursor, LS_MIN(most, (size_t)READ_ROWS), err);
    for (size_t i = 0; i < cursor->pick_count; i++)
        if (cursor->columns[i].field == &fields[FEATURES])
            cursor->columns[i] = column_buffer_view(&cursor->features);
    *out = (struct rows){ cursor->features.rows, cursor->columns };
    return rc;
}

static void blame(const struct reader_cursor *base, size_t row, struct ls_error *err)
{
    const struct libsvm_cursor *cursor = (const struct libsvm_cursor *)base;
    range_blame(&cursor->range, cursor->lines[row], err);
}

const struct reader_ops reader_libsvm = {
    .name = "libsvm",
    .recognise = libsvm_recognise,
    .open = open_libsvm,
    .close = close_libsvm,
    .part = describe_part,
    .cursor_open = open_cursor,
    .cursor_read = read_rows,
    .cursor_blame = blame,
    .cursor_close = close_cursor,
};
