/* Room in which a reader builds a column, to be used again for each read. */
#pragma once

#include "base/error.h"
#include "worker/data/column.h"

/* Starts as { .field = field }. A writer reserves room, puts a row's elements from index `count` on, raises
 * `count`, and ends the row. A FORM_SINGLE row has one element, also if it is a gap. */
struct column_buffer {
    const struct field *field;
    size_t rows, count;
    union {
        void *any;
        uint8_t *bytes;
        int64_t *integers;
        float *floats;
        double *doubles;
        struct string *strings;
    } values;
    uint32_t *starts, *indices; /* As the field's form needs them. */
    uint8_t *gaps;
    bool has_gaps;
    size_t row_room, room;
};

size_t element_size(enum element element);

/* Makes room for this many more rows and elements. On failure the rows are kept. */
LS_MUST_USE ls_status column_buffer_reserve(struct column_buffer *buffer, size_t rows, size_t elements,
                                            struct ls_error *err);

static inline void column_buffer_end_row(struct column_buffer *buffer, bool gap)
{
    buffer->gaps[buffer->rows++] = gap;
    buffer->has_gaps |= gap;
    if (buffer->starts)
        buffer->starts[buffer->rows] = (uint32_t)buffer->count;
}

/* Ends rows of `width` elements each, which are written but not yet counted. */
void column_buffer_end_rows(struct column_buffer *buffer, size_t rows, size_t width);
/* It lasts until the buffer next changes. */
struct column column_buffer_view(const struct column_buffer *buffer);
/* Drops the rows and keeps the room. */
void column_buffer_clear(struct column_buffer *buffer);
void column_buffer_free(struct column_buffer *buffer);
