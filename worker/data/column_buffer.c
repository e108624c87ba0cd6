#include "worker/data/column_buffer.h"

#include <stdlib.h>
#include <string.h>

size_t element_size(enum element element)
{
    static const uint8_t sizes[] = {
        [ELEMENT_BYTE] = 1,
        [ELEMENT_INTEGER] = sizeof(int64_t),
        [ELEMENT_UNSIGNED] = sizeof(uint64_t),
        [ELEMENT_FLOAT] = sizeof(float),
        [ELEMENT_DOUBLE] = sizeof(double),
        [ELEMENT_STRING] = sizeof(struct string),
    };
    return sizes[element];
}

static void *resized(void *block, size_t count, size_t size, bool *ok)
{
    void *moved = reallocarray(block, count + 1, size);
    *ok = *ok && moved;
    return moved ? moved : block;
}

ls_status column_buffer_reserve(struct column_buffer *buffer, size_t rows, size_t elements,
                                struct ls_error *err)
{
    if (elements > UINT32_MAX - buffer->count)
        return ls_fail(err, LS_INVALID, "more than the limit of %u values at a time", UINT32_MAX);
    bool ok = true;
    size_t row_room = buffer->row_room, room = buffer->room;
    if (!buffer->gaps || buffer->rows + rows > row_room) {
        row_room = LS_MAX(2 * row_room, buffer->rows + rows);
        buffer->gaps = resized(buffer->gaps, row_room, 1, &ok);
        if (buffer->field->form != FORM_SINGLE)
            buffer->starts = resized(buffer->starts, row_room, sizeof *buffer->starts, &ok);
        if (buffer->starts)
            buffer->starts[0] = 0;
    }
    if (!buffer->values.any || buffer->count + elements > room) {
        room = LS_MAX(2 * room, buffer->count + elements);
        buffer->values.any = resized(buffer->values.any, room, element_size(buffer->field->element), &ok);
        if (buffer->field->form == FORM_SPARSE)
            buffer->indices = resized(buffer->indices, room, sizeof *buffer->indices, &ok);
    }
    if (!ok)
        return ls_fail(err, LS_IO, "not enough memory for %zu values", buffer->count + elements);
    buffer->row_room = row_room;
    buffer->room = room;
    return LS_OK;
}

void column_buffer_end_rows(struct column_buffer *buffer, size_t rows, size_t width)
{
    memset(buffer->gaps + buffer->rows, 0, rows);
    for (size_t row = 1; buffer->starts && row <= rows; row++)
        buffer->starts[buffer->rows + row] = (uint32_t)(buffer->count + row * width);
    buffer->rows += rows;
    buffer->count += rows * width;
}

struct column column_buffer_view(const struct column_buffer *buffer)
{
    return (struct column){
        .field = buffer->field,
        .gaps = buffer->has_gaps ? buffer->gaps : NULL,
        .starts = buffer->starts,
        .indices = buffer->indices,
        .values.bytes = buffer->values.bytes,
    };
}

void column_buffer_clear(struct column_buffer *buffer)
{
    buffer->rows = buffer->count = 0;
    buffer->has_gaps = false;
}

void column_buffer_free(struct column_buffer *buffer)
{
    free(buffer->values.any);
    free(buffer->starts);
    free(buffer->indices);
    free(buffer->gaps);
    *buffer = (struct column_buffer){ .field = buffer->field };
}
