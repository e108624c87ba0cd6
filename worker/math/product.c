#include "worker/math/product.h"

#include "base/error.h"
#include "worker/math/blas.h"
#include "worker/math/kernels.h"

enum { SAMPLES = 512, SAMPLE_STRIDE = 1009, FEWEST_ROWS = 16, FEWEST_LEVELS = 16, FEWEST_COLUMNS = 64 };
#define MOST_WORK 0.6 /* Of the dense product's. Above this, OpenBLAS is as fast. */

static bool skipping_pays(const struct skipping *skipping, const struct product *p)
{
    if (!skipping->fast || p->m < FEWEST_ROWS || p->k < FEWEST_LEVELS || p->n < FEWEST_COLUMNS ||
        blas_threads() > 1)
        return false;
    size_t size = p->m * p->k, used = 0,
           padded = (p->n + skipping->strip - 1) / skipping->strip * skipping->strip;
    for (size_t i = 0, at = 0, stride = SAMPLE_STRIDE % size; i < SAMPLES; i++) {
        used += p->a[at] != 0;
        at += at + stride < size ? stride : stride - size;
    }
    return (double)(used * padded) < MOST_WORK * SAMPLES * (double)p->n;
}

void product_compute(const struct product *product, float *scratch)
{
    const struct product *p = product;
    const struct skipping *skipping = kernels_best()->skipping;
    if (skipping_pays(skipping, p))
        skipping->multiply(p, scratch);
    else if (p->transposed)
        blas_transpose_multiply(p->out, p->a, p->b, p->m, p->k, p->n, p->accumulate);
    else
        blas_multiply(p->out, p->a, p->b, p->m, p->k, p->n, p->accumulate);
}
