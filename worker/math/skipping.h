/* Matrix products that skip the zeros of their left side. Images, one-hot columns and whatever comes out of a
 * ReLU are half zeros or more, which is too few for a sparse format and too many to multiply. skipping.c is
 * compiled once for each instruction set. Each sum is a chain of fused multiply-adds in the order of k, so
 * all versions give the same bits. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* out[m, n] = a * b[k, n], plus what was there if `accumulate`. */
struct product {
    float *out;
    const float *a, *b; /* a is [m, k], or [k, m] if `transposed`. */
    size_t m, k, n;
    bool transposed, accumulate;
};

enum { SKIPPING_SCRATCH_BYTES = 384 << 10 };

struct skipping {
    size_t strip; /* Columns that are computed together; n is padded to a multiple. */
    bool fast;    /* Whether this version can beat OpenBLAS. */
    /* `scratch` is 64-byte aligned. */
    void (*multiply)(const struct product *product, void *scratch);
};
