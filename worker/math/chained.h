/* Matrix products whose elements do not depend on their place or on the matrices' shapes, as a BLAS's do:
 * each is one chain of multiply-adds in the order of k. Equal vectors thus give equal bits, which ranking
 * needs to see a tie. chained.c is compiled once for each instruction set, and those that fuse give the same
 * bits. */
#pragma once

#include <stddef.h>

enum { CHAINED_STRIP = 32, CHAINED_ROWS = 12 }; /* Multiples of these waste no work. */

struct chained {
    /* Lays b[n, k] out for `multiply`. `strips` has room for n rounded up to whole strips. */
    void (*pack)(float *strips, const float *b, size_t n, size_t k);
    /* out[m, stride] = a[m, k] * transpose(b[n, k]). `stride` is at least n rounded up to whole strips. */
    void (*multiply)(float *out, size_t stride, const float *a, const float *strips, size_t m, size_t k,
                     size_t n);
    /* One element of such a product. */
    float (*dot)(const float *a, const float *b, size_t k);
    /* Counts NaN too, and with NaN as the limit, everything. */
    size_t (*count_not_below)(const float *values, size_t count, float limit);
};
