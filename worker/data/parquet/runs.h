/* The hybrid of repeated and bit-packed runs, which holds levels, dictionary indices and booleans. The bytes
 * must lie in a struct buffer. Reading returns false where they are malformed or end too soon. */
#pragma once

#include "base/error.h"
#include "worker/data/parquet/thrift.h"

struct runs {
    struct thrift in;
    unsigned width;
    size_t left;           /* In the current run. */
    uint32_t value;        /* Of a repeated run. */
    const uint8_t *packed; /* Of a packed one; else NULL. */
    size_t taken;
    bool highest_bit_first; /* The deprecated BIT_PACKED encoding of levels. */
};

/* For a width of 0 to 32 bits. */
struct runs parquet_runs(const uint8_t *start, const uint8_t *end, unsigned width);
/* One packed run without a header. */
struct runs parquet_runs_bare(const uint8_t *start, size_t count, unsigned width);

LS_MUST_USE bool parquet_runs_read(struct runs *runs, size_t count, uint32_t *out);
LS_MUST_USE bool parquet_runs_read_bytes(struct runs *runs, size_t count, uint8_t *out);
/* Passes the next `count` numbers, if they are all one repeated run of `value`. */
bool parquet_runs_pass(struct runs *runs, size_t count, uint32_t value);
