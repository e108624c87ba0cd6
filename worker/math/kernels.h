/* The inner loops. loops.c is compiled once for each instruction set, and all versions give the same bits. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "worker/math/chained.h"
#include "worker/math/contrast.h"
#include "worker/math/panels.h"
#include "worker/math/rowwise.h"
#include "worker/math/skipping.h"

/* One optimizer step over a range of parameters. */
struct update_rule {
    float rate;
    float l1, l2;
    float keep;                     /* What weight decay leaves of a weight. */
    float beta1, beta2, epsilon;    /* For sgd, beta1 is the momentum. */
    float mean_scale, square_scale; /* Adam's corrections for its start at zero. */
};

/* `first` and `second` are the optimizer's state for these weights; those that it lacks are not touched. */
typedef void update_kernel(const struct update_rule *rule, size_t count, float *weights,
                           const float *gradient, float *first, float *second);

/* Some rows of a sparse matrix. Columns at or past `features` are left out. */
struct sparse_rows {
    const uint64_t *starts;
    const uint32_t *columns;
    const float *values;
    const size_t *rows;
    size_t count, features;
};

struct kernels {
    const char *name;
    const struct chained *chained;
    const struct skipping *skipping;
    /* The exceptions: like OpenBLAS's, the versions of these three differ in their rounding. */
    const struct panels *panels;
    const struct contrast *contrast;
    const struct rowwise *rowwise;

    update_kernel *sgd, *momentum, *adam, *adagrad;

    /* out = in / 255 */
    void (*widen_bytes)(float *out, const uint8_t *in, size_t count);
    /* Adds bias[width] to each row of values[rows, width]; the second then applies ReLU. */
    void (*add_bias)(float *values, const float *bias, size_t rows, size_t width);
    void (*add_bias_relu)(float *values, const float *bias, size_t rows, size_t width);
    /* Adds the rows of delta[rows, width] to sums[width]; the second first zeroes delta where ReLU was off.
     */
    void (*sum_rows)(float *sums, const float *delta, size_t rows, size_t width);
    void (*relu_back_sum_rows)(float *sums, float *delta, const float *activations, size_t rows,
                               size_t width);

    /* out[x.count, width] = x * weights[features, width] */
    void (*sparse_forward)(float *out, const struct sparse_rows *x, const float *weights, size_t width);
    /* gradient[features, width] += transpose(x) * delta[x.count, width]. With `slots`, feature f has the row
     * slots[f]. */
    void (*sparse_backward)(float *gradient, const uint32_t *slots, const struct sparse_rows *x,
                            const float *delta, size_t width);

    /* values = exp(values), for values <= 0. */
    void (*exponentiate)(float *values, size_t count);
    /* Turns scores into scale * d(loss)/d(score) for targets of 0 or 1, and returns the summed loss. */
    double (*logistic_loss)(float *scores, const float *targets, size_t count, float scale);

    /* The sum of a * b * weights, in double precision. `weights` may be NULL. */
    double (*dot)(const float *a, const float *b, const float *weights, size_t count);
    /* y += factor * x */
    void (*add_scaled)(float *y, float factor, const float *x, size_t count);
};

/* The fastest version that this CPU runs. */
const struct kernels *kernels_best(void);
/* Every version that it runs, the portable one first; NULL past the last. */
const struct kernels *kernels_version(size_t index);

/* Makes this thread, and those that it starts, treat denormal numbers as zero. Adam's state decays into them
 * wherever a gradient stays zero, and each then costs a hundred cycles. */
void kernels_flush_denormals(void);
