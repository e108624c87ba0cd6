#include "worker/data/parquet/delta.h"

#include "worker/data/parquet/unpack.h"

bool parquet_delta_start(struct delta *delta, const uint8_t *start, const uint8_t *end)
{
    *delta = (struct delta){ .in = { .at = start, .end = end } };
    if (start == end) /* A page of gaps may hold nothing. */
        return true;
    uint64_t block_size = thrift_varint(&delta->in);
    delta->miniblocks = thrift_varint(&delta->in);
    delta->left = thrift_varint(&delta->in);
    delta->last = (uint64_t)thrift_zigzag(&delta->in);
    delta->first_pending = delta->left > 0;
    if (delta->in.failed || block_size > INT32_MAX || delta->left > INT32_MAX || delta->miniblocks == 0 ||
        block_size % delta->miniblocks != 0)
        return false;
    delta->miniblock_size = block_size / delta->miniblocks;
    return delta->miniblock_size > 0 && delta->miniblock_size % 8 == 0;
}

static bool next_miniblock(struct delta *delta)
{
    struct thrift *in = &delta->in;
    if (delta->widths_left == 0) {
        delta->least_step = (uint64_t)thrift_zigzag(in);
        if (in->failed || delta->miniblocks > (size_t)(in->end - in->at))
            return false;
        delta->widths = in->at;
        delta->widths_left = delta->miniblocks;
        in->at += delta->miniblocks;
    }
    delta->width = *delta->widths++;
    delta->widths_left--;
    delta->miniblock_left = LS_MIN(delta->miniblock_size, delta->left);
    delta->packed = in->at;
    delta->taken = 0;
    size_t room = (size_t)(in->end - in->at);
    in->at += LS_MIN(room, delta->miniblock_size / 8 * delta->width);
    return delta->width <= 64 && delta->miniblock_left * delta->width <= room * 8;
}

bool parquet_delta_read(struct delta *delta, size_t count, uint64_t *out)
{
    if (count > delta->left)
        return false;
    if (count > 0 && delta->first_pending) {
        delta->first_pending = false;
        *out++ = delta->last;
        delta->left--;
        count--;
    }
    while (count > 0) {
        if (delta->miniblock_left == 0 && !next_miniblock(delta))
            return false;
        const struct delta now = *delta; /* A copy, which the stores below cannot alias. */
        size_t some = LS_MIN(count, now.miniblock_left);
        uint64_t value = now.last;
        for (size_t i = 0; i < some; i++)
            out[i] = value += now.least_step + parquet_unpack_one(now.packed, now.width, now.taken + i);
        delta->last = value;
        delta->taken += some;
        delta->miniblock_left -= some;
        delta->left -= some;
        out += some;
        count -= some;
    }
    return true;
}

const uint8_t *parquet_delta_end(const struct delta *delta)
{
    struct delta rest = *delta;
    for (rest.left -= rest.first_pending; rest.left > 0; rest.left -= rest.miniblock_left)
        if (!next_miniblock(&rest))
            return NULL;
    return rest.in.at;
}
