/* IDX, the format of MNIST: two zeros, a type, a rank, the sizes, then the elements, all big-endian. */
#include <math.h>
#include <string.h>

#include "worker/data/format.h"

enum { UBYTE = 0x08, SBYTE = 0x09, SHORT = 0x0b, INT = 0x0c, FLOAT = 0x0d, DOUBLE = 0x0e };
enum { STEP_CELLS = 4 << 20 };

struct header {
    uint8_t type;
    size_t rows, width;
};

static size_t element_size(uint8_t type)
{
    static const uint8_t sizes[] = {
        [UBYTE] = 1, [SBYTE] = 1, [SHORT] = 2, [INT] = 4, [FLOAT] = 4, [DOUBLE] = 8
    };
    return type < sizeof sizes ? sizes[type] : 0;
}

static uint64_t big_endian(const uint8_t *bytes, size_t size)
{
    uint64_t value = 0;
    for (size_t i = 0; i < size; i++)
        value = value << 8 | bytes[i];
    return value;
}

static float decode(uint8_t type, const uint8_t *bytes)
{
    switch (type) {
    case UBYTE:
        return bytes[0];
    case SBYTE:
        return (int8_t)bytes[0];
    case SHORT:
        return (int16_t)big_endian(bytes, 2);
    case INT:
        return (float)(int32_t)big_endian(bytes, 4);
    case FLOAT:
        return (union {
                   uint32_t bits;
                   float value;
               }){ (uint32_t)big_endian(bytes, 4) }
            .value;
    default:
        return (float)(union {
                   uint64_t bits;
                   double value;
               }){ big_endian(bytes, 8) }
            .value;
    }
}

static bool recognise(const struct input *in)
{
    return in->head_length >= 4 && !in->head[0] && !in->head[1] && element_size((uint8_t)in->head[2]) &&
           in->head[3];
}

static ls_status read_header(struct input *in, struct header *out, struct ls_error *err)
{
    if (!recognise(in))
        return ls_fail(err, LS_INVALID, "does not start with an IDX header");
    uint8_t bytes[4 + 4 * UINT8_MAX];
    size_t size = 4 + 4 * (size_t)(uint8_t)in->head[3], got = 0;
    ls_status rc = input_read(in, bytes, size, &got, err);
    if (rc != LS_OK)
        return rc;
    if (got < size)
        return ls_fail(err, LS_INVALID, "truncated within the IDX header");
    *out = (struct header){ .type = bytes[2], .rows = big_endian(bytes + 4, 4), .width = 1 };
    for (size_t at = 8; at < size; at += 4) /* Capped just past the limit, so that it cannot overflow. */
        out->width = LS_MIN(out->width * big_endian(bytes + at, 4), (size_t)DATASET_MOST_FEATURES + 1);
    return LS_OK;
}

/* `first` is the number of elements read before these. */
static ls_status read_raw(struct input *in, const struct header *header, size_t first, size_t count,
                          void *out, struct ls_error *err)
{
    size_t size = element_size(header->type), got = 0;
    ls_status rc = input_read(in, out, count * size, &got, err);
    if (rc == LS_OK && got < count * size)
        return ls_fail(err, LS_INVALID, "truncated in row %zu of the %zu that its header declares",
                       (first + got / size) / header->width + 1, header->rows);
    return rc;
}

static ls_status read_floats(struct input *in, const struct header *header, size_t first, size_t count,
                             float *out, struct ls_error *err)
{
    uint8_t block[64 << 10];
    size_t size = element_size(header->type);
    for (size_t done = 0; done < count;) {
        size_t step = LS_MIN(count - done, sizeof block / sizeof(double));
        ls_status rc = read_raw(in, header, first + done, step, block, err);
        if (rc != LS_OK)
            return rc;
        for (size_t i = 0; i < step; i++, done++) {
            out[done] = decode(header->type, block + i * size);
            if (!isfinite(out[done]))
                return ls_fail(err, LS_INVALID, "row %zu, element %zu: not a finite 32-bit number",
                               (first + done) / header->width + 1, (first + done) % header->width + 1);
        }
    }
    return LS_OK;
}

static ls_status expect_end(struct input *in, const struct header *header, struct ls_error *err)
{
    char extra;
    size_t got = 0;
    ls_status rc = input_read(in, &extra, 1, &got, err);
    if (rc == LS_OK && got)
        return ls_fail(err, LS_INVALID, "goes on after the %zu rows that its header declares", header->rows);
    return rc;
}

static ls_status read_features(struct builder *builder, struct input *in, const struct header *header,
                               struct ls_error *err)
{
    struct dataset *set = &builder->set;
    ls_status rc =
        builder_shape(builder, header->type == UBYTE ? DATASET_BYTES : DATASET_FLOATS, header->width, err);
    if (rc != LS_OK)
        return rc;
    size_t before = builder_cells(builder), cells = header->rows * header->width;
    rc = builder_check(builder, header->rows, cells, err);
    for (size_t done = 0; rc == LS_OK && done < cells; done += STEP_CELLS) {
        size_t step = LS_MIN(cells - done, (size_t)STEP_CELLS);
        rc = builder_reserve(builder, (done + step) / header->width, done + step, err);
        if (rc == LS_OK && header->type == UBYTE)
            rc = read_raw(in, header, done, step, set->bytes + before + done, err);
        else if (rc == LS_OK)
            rc = read_floats(in, header, done, step, set->values + before + done, err);
    }
    return rc == LS_OK ? expect_end(in, header, err) : rc;
}

static ls_status read_labels(struct load *load, size_t rows, struct ls_error *err)
{
    struct dataset *set = &load->builder.set;
    struct input *in = NULL;
    struct header header = { 0 };
    ls_status rc = input_open(load->labels_path, load->request->ticks, &in, err);
    if (rc == LS_OK)
        rc = read_header(in, &header, err);
    if (rc == LS_OK && header.width != 1)
        rc = ls_fail(err, LS_INVALID, "has %zu values in a row, not one; are `path` and `labels` swapped?",
                     header.width);
    if (rc == LS_OK && header.rows != rows)
        rc = ls_fail(err, LS_INVALID, "has %zu labels for %zu rows", header.rows, rows);
    if (rc == LS_OK && rows > 0)
        rc = read_floats(in, &header, 0, rows, set->labels + set->rows, err);
    if (rc == LS_OK)
        rc = expect_end(in, &header, err);
    input_close(in);
    return rc == LS_OK ? rc : ls_wrap(err, rc, "labels %s", load->labels_path);
}

static ls_status read_idx(struct load *load, struct input *in, struct ls_error *err)
{
    struct header header = { 0 };
    ls_status rc = read_header(in, &header, err);
    if (rc == LS_OK)
        rc = read_features(&load->builder, in, &header, err);
    if (rc == LS_OK)
        rc = read_labels(load, header.rows, err);
    if (rc == LS_OK)
        load->builder.set.rows += header.rows;
    return rc;
}

const struct format format_idx = {
    .name = "idx", .has_label_file = true, .recognise = recognise, .read = read_idx
};
