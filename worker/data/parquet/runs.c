#include "worker/data/parquet/runs.h"

#include "worker/data/parquet/unpack.h"

struct runs parquet_runs(const uint8_t *start, const uint8_t *end, unsigned width)
{
    return (struct runs){ .in = { .at = start, .end = end }, .width = width };
}

struct runs parquet_runs_bare(const uint8_t *start, size_t count, unsigned width)
{
    return (
        struct runs){ .in = { .at = start, .end = start }, .width = width, .left = count, .packed = start };
}

static bool next_run(struct runs *runs)
{
    struct thrift *in = &runs->in;
    uint64_t header = in->at < in->end && *in->at < 128 ? *in->at++ : thrift_varint(in);
    size_t count = header >> 1, room = (size_t)(in->end - in->at), width = runs->width;
    if (in->failed || header > UINT32_MAX)
        return false;
    if (header & 1) {
        /* Some writers leave out the padding of the last group of eight. */
        runs->left = count * width <= room ? count * 8 : room * 8 / width;
        runs->packed = in->at;
        runs->taken = 0;
        in->at += LS_MIN(count * width, room);
        return true;
    }
    size_t length = (width + 7) / 8;
    uint64_t value = parquet_unpack_one(in->at, (unsigned)length * 8, 0);
    if (length > room || value >> width != 0) {
        in->at = in->end;
        return false;
    }
    in->at += length;
    runs->left = count;
    runs->packed = NULL;
    runs->value = (uint32_t)value;
    return true;
}

static bool has_run(struct runs *runs)
{
    while (runs->left == 0)
        if (!next_run(runs))
            return false;
    return true;
}

bool parquet_runs_read(struct runs *runs, size_t count, uint32_t *out)
{
    while (count > 0 && has_run(runs)) {
        size_t some = LS_MIN(count, runs->left);
        uint32_t value = runs->value;
        if (runs->packed)
            parquet_unpack(runs->packed, runs->width, runs->taken, some, out);
        else
            for (size_t i = 0; i < some; i++)
                out[i] = value;
        runs->taken += some;
        runs->left -= some;
        out += some;
        count -= some;
    }
    return count == 0;
}

static void unpack_highest_first(const struct runs *runs, size_t count, uint8_t *out)
{
    size_t bit = runs->taken * runs->width;
    for (size_t i = 0; i < count; i++) {
        out[i] = 0;
        for (unsigned k = 0; k < runs->width; k++, bit++)
            out[i] = (uint8_t)(out[i] << 1 | (runs->packed[bit / 8] >> (7 - bit % 8) & 1));
    }
}

bool parquet_runs_read_bytes(struct runs *runs, size_t count, uint8_t *out)
{
    while (count > 0 && has_run(runs)) {
        size_t some = LS_MIN(count, runs->left);
        if (!runs->packed)
            memset(out, (int)runs->value, some);
        else if (runs->highest_bit_first)
            unpack_highest_first(runs, some, out);
        else
            parquet_unpack_bytes(runs->packed, runs->width, runs->taken, some, out);
        runs->taken += some;
        runs->left -= some;
        out += some;
        count -= some;
    }
    return count == 0;
}

bool parquet_runs_pass(struct runs *runs, size_t count, uint32_t value)
{
    if (!has_run(runs) || runs->packed || runs->value != value || runs->left < count)
        return false;
    runs->left -= count;
    return true;
}
