/* DELTA_BINARY_PACKED integers. The bytes must lie in a struct buffer. All of these return false, or NULL,
 * where they are malformed or end too soon. */
#pragma once

#include "base/error.h"
#include "worker/data/parquet/thrift.h"

struct delta {
    struct thrift in;
    size_t miniblocks, miniblock_size; /* A block has so many, of so many values. */
    size_t left;                       /* In all. */
    bool first_pending;
    uint64_t last, least_step;
    const uint8_t *widths, *packed;
    size_t widths_left, miniblock_left, taken;
    unsigned width;
};

LS_MUST_USE bool parquet_delta_start(struct delta *delta, const uint8_t *start, const uint8_t *end);
/* Sums wrap around, so 32-bit values are the lower halves. */
LS_MUST_USE bool parquet_delta_read(struct delta *delta, size_t count, uint64_t *out);
/* Where the bytes of a decoder that has just started end. */
const uint8_t *parquet_delta_end(const struct delta *delta);
