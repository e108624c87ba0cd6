/* Matrix products on OpenBLAS. Matrices are row-major, and one thread makes the calls. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* out[m, n] = a[m, k] * b[k, n], plus what was there if `accumulate`. */
void blas_multiply(float *out, const float *a, const float *b, size_t m, size_t k, size_t n, bool accumulate);
/* out[m, n] = a[m, k] * transpose(b[n, k]) */
void blas_multiply_by_transpose(float *out, const float *a, const float *b, size_t m, size_t k, size_t n);
/* out[m, n] = transpose(a[k, m]) * b[k, n], plus what was there if `accumulate`. */
void blas_transpose_multiply(float *out, const float *a, const float *b, size_t m, size_t k, size_t n,
                             bool accumulate);

/* For `count` vectors of n floats that lie `stride` apart, and a matrix[n, n]. With OpenBLAS set to one
 * thread, any number may call these. The first sets each out = matrix * in, or transpose(matrix) * in. The
 * second adds each left * transpose(right). */
void blas_apply(float *out, const float *in, size_t count, size_t stride, const float *matrix, size_t n,
                bool transposed);
void blas_add_outer(float *matrix, size_t n, const float *left, const float *right, size_t count,
                    size_t stride);

void blas_set_threads(int threads);
int blas_threads(void);
const char *blas_kernel_name(void);

/* OpenBLAS falls back to kernels without AVX on a CPU newer than itself. Then this is the value of
 * OPENBLAS_CORETYPE to start again with; otherwise NULL. */
const char *blas_better_kernel(const char *present);
