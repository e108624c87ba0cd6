/* Products of matrices that fit a core's cache, straight from where they lie. OpenBLAS would spend as long on
 * packing them. Any thread may call these. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

enum { PANEL_STEP = 16 }; /* Rows are padded to a multiple of this many floats. */

/* Memory that will soon be read and then written. Products fetch it bit by bit while they compute. */
struct lookahead {
    struct wanted_row {
        const char *bytes;
        const float *sum; /* One more number, which lies elsewhere. */
    } * rows;
    size_t count, next;
    size_t row_bytes;
};

/* out[m, n] = a[m, k] * b[k, n]. The padding of b is read, and that of out is written. */
struct panel_product {
    size_t m, k, n;
    const float *a;
    size_t a_row, a_level; /* a[i, j] is a[i * a_row + j * a_level] */
    const float *b;
    size_t b_row;
    float *out;
    size_t out_row;
    bool accumulate;
    struct lookahead *ahead; /* May be NULL. */
};

struct panels {
    void (*multiply)(const struct panel_product *product);
    /* out[columns, rows] = transpose(in[rows, columns]), with the last row again for padding. Both are padded
     * both ways, except that `in` needs no further rows. */
    void (*transpose)(float *out, size_t out_row, const float *in, size_t in_row, size_t rows,
                      size_t columns);
};
