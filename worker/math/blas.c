#include "worker/math/blas.h"

#include <strings.h>

#include <cblas.h>

#include "base/error.h"
#include "worker/math/kernels.h"

void blas_multiply(float *out, const float *a, const float *b, size_t m, size_t k, size_t n, bool accumulate)
{
    if (n == 1)
        cblas_sgemv(CblasRowMajor, CblasNoTrans, m, k, 1, a, k, b, 1, accumulate, out, 1);
    else
        cblas_sgemm(CblasRowMajor, CblasNoTrans, CblasNoTrans, m, n, k, 1, a, k, b, n, accumulate, out, n);
}

void blas_multiply_by_transpose(float *out, const float *a, const float *b, size_t m, size_t k, size_t n)
{
    cblas_sgemm(CblasRowMajor, CblasNoTrans, CblasTrans, m, n, k, 1, a, k, b, k, 0, out, n);
}

void blas_transpose_multiply(float *out, const float *a, const float *b, size_t m, size_t k, size_t n,
                             bool accumulate)
{
    if (n == 1)
        cblas_sgemv(CblasRowMajor, CblasTrans, k, m, 1, a, m, b, 1, accumulate, out, 1);
    else
        cblas_sgemm(CblasRowMajor, CblasTrans, CblasNoTrans, m, n, k, 1, a, m, b, n, accumulate, out, n);
}

void blas_apply(float *out, const float *in, size_t count, size_t stride, const float *matrix, size_t n,
                bool transposed)
{
    if (count == 1)
        cblas_sgemv(CblasRowMajor, transposed ? CblasTrans : CblasNoTrans, n, n, 1, matrix, n, in, 1, 0, out,
                    1);
    else
        cblas_sgemm(CblasRowMajor, CblasNoTrans, transposed ? CblasNoTrans : CblasTrans, count, n, n, 1, in,
                    stride, matrix, n, 0, out, stride);
}

void blas_add_outer(float *matrix, size_t n, const float *left, const float *right, size_t count,
                    size_t stride)
{
    if (count == 1)
        cblas_sger(CblasRowMajor, n, n, 1, left, 1, right, 1, matrix, n);
    else
        cblas_sgemm(CblasRowMajor, CblasTrans, CblasNoTrans, n, n, count, 1, left, stride, right, stride, 1,
                    matrix, n);
}

void blas_set_threads(int threads)
{
    openblas_set_num_threads(threads);
}

int blas_threads(void)
{
    return openblas_get_num_threads();
}

const char *blas_kernel_name(void)
{
    return openblas_get_corename();
}

const char *blas_better_kernel(const char *present)
{
#if defined(__x86_64__)
    static const char *const generic[] = { "Unknown", "Katmai", "Prescott", "Core2", "Nehalem", "Barcelona" };
    for (size_t i = 0; i < LS_COUNT(generic); i++)
        if (strcasecmp(present, generic[i]) == 0 && kernels_version(1))
            return kernels_version(2) ? "SkylakeX" : "Haswell";
#else
    (void)present;
#endif
    return NULL;
}
