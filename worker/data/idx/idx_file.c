#include "worker/data/idx/idx_file.h"

#include <string.h>

#include "worker/data/builder.h"

enum { UBYTE = 0x08, SBYTE = 0x09, SHORT = 0x0b, INT = 0x0c, FLOAT = 0x0d, DOUBLE = 0x0e };
enum { STEP_ELEMENTS = 1 << 20 };

static const struct {
    uint8_t size;
    enum element element;
    char *name;
} types[] = {
    [UBYTE] = { 1, ELEMENT_BYTE, "uint8" },    [SBYTE] = { 1, ELEMENT_INTEGER, "int8" },
    [SHORT] = { 2, ELEMENT_INTEGER, "int16" }, [INT] = { 4, ELEMENT_INTEGER, "int32" },
    [FLOAT] = { 4, ELEMENT_FLOAT, "float32" }, [DOUBLE] = { 8, ELEMENT_DOUBLE, "float64" },
};

static uint64_t big_endian(const uint8_t *bytes, size_t size)
{
    uint64_t value = 0;
    for (size_t i = 0; i < size; i++)
        value = value << 8 | bytes[i];
    return value;
}

bool idx_recognise(const struct input *in)
{
    uint8_t type = (uint8_t)in->head[2];
    return in->head_length >= 4 && !in->head[0] && !in->head[1] && type < LS_COUNT(types) &&
           types[type].size && in->head[3];
}

static ls_status refuse_short(const struct idx_file *file, size_t whole_rows, struct ls_error *err)
{
    return ls_fail(err, LS_INVALID, "truncated in row %zu of the %zu that its header declares",
                   whole_rows + 1, file->rows);
}

static ls_status refuse_long(const struct idx_file *file, struct ls_error *err)
{
    return ls_fail(err, LS_INVALID, "goes on after the %zu rows that its header declares", file->rows);
}

static ls_status check_sizes(const struct idx_file *file, struct ls_error *err)
{
    if (file->width == 0)
        return ls_fail(err, LS_INVALID, "the rows have no features");
    if (file->width > DATASET_MOST_FEATURES)
        return ls_fail(err, LS_INVALID, "a row has more than the limit of %d features",
                       DATASET_MOST_FEATURES);
    if (file->rows > DATASET_MOST_ROWS)
        return ls_fail(err, LS_INVALID, "more than the limit of %d rows", DATASET_MOST_ROWS);
    uint64_t declared = file->header_bytes + file->rows * file->row_bytes;
    if (!file->gzipped && file->stored_bytes < declared)
        return refuse_short(file, (file->stored_bytes - file->header_bytes) / file->row_bytes, err);
    return !file->gzipped && file->stored_bytes > declared ? refuse_long(file, err) : LS_OK;
}

ls_status idx_describe(struct input *in, struct idx_file *out, struct ls_error *err)
{
    if (!idx_recognise(in))
        return ls_fail(err, LS_INVALID, "does not start with an IDX header");
    const uint8_t *head = (const uint8_t *)in->head;
    size_t axes = head[3] - 1U;
    *out = (struct idx_file){
        .path = in->path,
        .field = { .element = types[head[2]].element, .raw = true, .stored = types[head[2]].name },
        .type = head[2],
        .rows = big_endian(head + 4, 4),
        .width = 1,
        .header_bytes = 8 + 4 * axes,
        .stored_bytes = in->stored_bytes,
        .gzipped = in->gzip,
    };
    if (in->head_length < out->header_bytes)
        return ls_fail(err, LS_INVALID, "truncated within the IDX header");
    for (size_t axis = 0; axis < axes; axis++) {
        size_t extent = big_endian(head + 8 + 4 * axis, 4);
        /* Capped just past the limit, so that it cannot overflow. */
        out->width = LS_MIN(out->width * extent, (size_t)DATASET_MOST_FEATURES + 1);
        if (axes <= FIELD_MOST_AXES)
            out->field.shape[out->field.axes++] = extent;
    }
    if (out->field.axes == 0)
        out->field.shape[out->field.axes++] = out->width;
    out->row_bytes = out->width * types[out->type].size;
    return check_sizes(out, err);
}

ls_status idx_open_at(const struct idx_file *file, size_t row, atomic_llong *ticks, struct input **out,
                      struct ls_error *err)
{
    ls_status rc = input_open(file->path, ticks, out, err);
    if (rc != LS_OK)
        return rc;
    if ((*out)->stored_bytes != file->stored_bytes || !(*out)->gzip != !file->gzipped)
        return ls_fail(err, LS_INVALID, "changed while it was being read");
    if (!file->gzipped)
        return input_seek(*out, file->header_bytes + row * file->row_bytes, err);
    (*out)->head_taken = LS_MIN(file->header_bytes, (*out)->head_length);
    return LS_OK;
}

/* From the last to the first, since the elements widen where they lie. */
static void decode(uint8_t type, uint8_t *bytes, size_t count)
{
    for (size_t i = count; type == FLOAT && i-- > 0;)
        memcpy(bytes + 4 * i, &(uint32_t){ (uint32_t)big_endian(bytes + 4 * i, 4) }, 4);
    for (size_t i = count; type == DOUBLE && i-- > 0;)
        memcpy(bytes + 8 * i, &(uint64_t){ big_endian(bytes + 8 * i, 8) }, 8);
    size_t size = types[type].size;
    int64_t sign = (int64_t)(1ULL << (8 * size - 1));
    for (size_t i = count; types[type].element == ELEMENT_INTEGER && i-- > 0;)
        memcpy(bytes + 8 * i, &(int64_t){ ((int64_t)big_endian(bytes + size * i, size) ^ sign) - sign }, 8);
}

static ls_status expect_end(const struct idx_file *file, struct input *in, struct ls_error *err)
{
    char extra;
    size_t got = 0;
    ls_status rc = input_read(in, &extra, 1, &got, err);
    return rc == LS_OK && got ? refuse_long(file, err) : rc;
}

ls_status idx_read(const struct idx_file *file, struct input *in, size_t first, size_t count,
                   struct column_buffer *out, struct ls_error *err)
{
    size_t size = types[file->type].size, elements = count * file->width;
    column_buffer_clear(out);
    ls_status rc = column_buffer_reserve(out, count, 0, err);
    /* In steps, so that room is made only for what a gzipped file really holds. */
    for (size_t done = 0; rc == LS_OK && done < elements; done += STEP_ELEMENTS) {
        size_t step = LS_MIN(elements - done, (size_t)STEP_ELEMENTS), got = 0;
        rc = column_buffer_reserve(out, count, done + step, err);
        if (rc != LS_OK)
            return rc;
        uint8_t *bytes = out->values.bytes + done * element_size(file->field.element);
        rc = input_read(in, bytes, step * size, &got, err);
        if (rc == LS_OK && got < step * size)
            return refuse_short(file, first + (done + got / size) / file->width, err);
        decode(file->type, bytes, got / size);
    }
    if (rc != LS_OK)
        return rc;
    column_buffer_end_rows(out, count, file->width);
    return first + count == file->rows ? expect_end(file, in, err) : LS_OK;
}
