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

void blas_set_threads(int threads);
int blas_threads(void);
const char *blas_kernel_name(void);

/* OpenBLAS falls back to kernels without AVX on a CPU newer than itself. Then this is the value of
 * OPENBLAS_CORETYPE to start again with; otherwise NULL. */
const char *blas_better_kernel(const char *present);
