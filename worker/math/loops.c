/* Written so that the compiler can vectorise without reordering any arithmetic. KERNELS names the version. */
#include "worker/math/kernels.h"

#include <math.h>
#include <string.h>

enum { LANES = 16 }; /* Sums keep this many partial results, whatever the vector width. */

/* The proximal step of the L1 penalty: it makes exact zeros, which a subgradient never does. */
static inline float shrink(float weight, float amount)
{
    float clipped = weight > amount ? amount : weight;
    return weight - (clipped < -amount ? -amount : clipped);
}

static void sgd(const struct update_rule *rule, size_t count, float *restrict weights,
                const float *restrict gradient, float *first, float *second)
{
    const struct update_rule r = *rule;
    (void)first, (void)second;
    for (size_t i = 0; i < count; i++)
        weights[i] = shrink(r.keep * weights[i] - r.rate * (gradient[i] + r.l2 * weights[i]), r.rate * r.l1);
}

static void momentum(const struct update_rule *rule, size_t count, float *restrict weights,
                     const float *restrict gradient, float *restrict velocity, float *second)
{
    const struct update_rule r = *rule;
    const float threshold = r.rate * r.l1 / (1 - r.beta1); /* Momentum lengthens the step by this factor. */
    (void)second;
    for (size_t i = 0; i < count; i++) {
        velocity[i] = r.beta1 * velocity[i] + (gradient[i] + r.l2 * weights[i]);
        weights[i] = shrink(r.keep * weights[i] - r.rate * velocity[i], threshold);
    }
}

static void adam(const struct update_rule *rule, size_t count, float *restrict weights,
                 const float *restrict gradient, float *restrict mean, float *restrict square)
{
    const struct update_rule r = *rule;
    for (size_t i = 0; i < count; i++) {
        float slope = gradient[i] + r.l2 * weights[i];
        mean[i] = r.beta1 * mean[i] + (1 - r.beta1) * slope;
        square[i] = r.beta2 * square[i] + (1 - r.beta2) * slope * slope;
        float step = r.rate / (sqrtf(square[i] * r.square_scale) + r.epsilon);
        weights[i] = shrink(r.keep * weights[i] - step * (mean[i] * r.mean_scale), step * r.l1);
    }
}

static void adagrad(const struct update_rule *rule, size_t count, float *restrict weights,
                    const float *restrict gradient, float *restrict squares, float *second)
{
    const struct update_rule r = *rule;
    (void)second;
    for (size_t i = 0; i < count; i++) {
        float slope = gradient[i] + r.l2 * weights[i];
        squares[i] += slope * slope;
        float step = r.rate / (sqrtf(squares[i]) + r.epsilon);
        weights[i] = shrink(r.keep * weights[i] - step * slope, step * r.l1);
    }
}

static void widen_bytes(float *restrict out, const uint8_t *restrict in, size_t count)
{
    for (size_t i = 0; i < count; i++)
        out[i] = (float)in[i] * (1.0F / 255);
}

static void add_bias(float *restrict values, const float *restrict bias, size_t rows, size_t width)
{
    if (width == 1) {
        for (size_t row = 0; row < rows; row++)
            values[row] += *bias;
        return;
    }
    for (size_t row = 0; row < rows; row++, values += width)
        for (size_t i = 0; i < width; i++)
            values[i] += bias[i];
}

static void add_bias_relu(float *restrict values, const float *restrict bias, size_t rows, size_t width)
{
    for (size_t row = 0; row < rows; row++, values += width) {
        for (size_t i = 0; i < width; i++) {
            float sum = values[i] + bias[i];
            values[i] = sum < 0 ? 0 : sum; /* This way round, NaN stays NaN and is noticed. */
        }
    }
}

static inline double sum_lanes(const double lanes[LANES])
{
    double total = 0;
    for (size_t lane = 0; lane < LANES; lane++)
        total += lanes[lane];
    return total;
}

static inline double sum(const float *values, size_t count)
{
    double lanes[LANES] = { 0 };
    size_t whole = count - count % LANES;
    for (size_t i = 0; i < whole; i += LANES)
        for (size_t lane = 0; lane < LANES; lane++)
            lanes[lane] += values[i + lane];
    for (size_t i = whole; i < count; i++)
        lanes[0] += values[i];
    return sum_lanes(lanes);
}

static void sum_rows(float *restrict sums, const float *restrict delta, size_t rows, size_t width)
{
    if (width == 1) {
        *sums += (float)sum(delta, rows);
        return;
    }
    for (size_t row = 0; row < rows; row++, delta += width)
        for (size_t i = 0; i < width; i++)
            sums[i] += delta[i];
}

static void relu_back_sum_rows(float *restrict sums, float *restrict delta, const float *restrict activations,
                               size_t rows, size_t width)
{
    for (size_t row = 0; row < rows; row++, delta += width, activations += width) {
        for (size_t i = 0; i < width; i++) {
            float passed = delta[i];
            passed = activations[i] > 0 ? passed : 0;
            delta[i] = passed;
            sums[i] += passed;
        }
    }
}

static inline void add_scaled(float *restrict y, float factor, const float *restrict x, size_t count)
{
    for (size_t i = 0; i < count; i++)
        y[i] += factor * x[i];
}

/* Columns rise, so any that the model lacks are at the row's end. */
static inline uint64_t row_end(const struct sparse_rows *x, size_t row)
{
    uint64_t end = x->starts[row + 1];
    while (end > x->starts[row] && x->columns[end - 1] >= x->features)
        end--;
    return end;
}

static void sparse_forward(float *restrict out, const struct sparse_rows *x, const float *restrict weights,
                           size_t width)
{
    const uint32_t *restrict columns = x->columns;
    const float *restrict values = x->values;
    for (size_t i = 0; i < x->count; i++, out += width) {
        uint64_t at = x->starts[x->rows[i]], end = row_end(x, x->rows[i]);
        if (width == 1) {
            float score = 0;
            for (; at < end; at++)
                score += values[at] * weights[columns[at]];
            *out = score;
            continue;
        }
        memset(out, 0, width * sizeof *out);
        for (; at < end; at++)
            add_scaled(out, values[at], weights + columns[at] * width, width);
    }
}

static void sparse_backward(float *restrict gradient, const uint32_t *restrict slots,
                            const struct sparse_rows *x, const float *restrict delta, size_t width)
{
    const uint32_t *restrict columns = x->columns;
    const float *restrict values = x->values;
    for (size_t i = 0; i < x->count; i++, delta += width) {
        uint64_t at = x->starts[x->rows[i]], end = row_end(x, x->rows[i]);
        if (width == 1 && !slots)
            for (; at < end; at++)
                gradient[columns[at]] += values[at] * *delta;
        for (; at < end; at++)
            add_scaled(gradient + (slots ? slots[columns[at]] : columns[at]) * width, values[at], delta,
                       width);
    }
}

/* exp(x) = 2^n * exp(r), with n = round(x / ln 2), and a Taylor series for the small rest r. */
static inline float exp_nonpositive(float x)
{
    const float rounder = 0x1.8p23F; /* Adding it leaves the nearest whole number in the low bits. */
    x = x < -87 ? -87 : x;
    float shifted = x * 1.44269504F + rounder, n = shifted - rounder;
    float r = x - n * 0.693359375F + n * 2.12194440e-4F; /* ln 2 in two parts, the first exact. */
    float tail = 1 / 24.0F + r * (1 / 120.0F + r * (1 / 720.0F + r * (1 / 5040.0F)));
    float series = 1 + r * (1 + r * (0.5F + r * (1 / 6.0F + r * tail))), power;
    uint32_t bits;
    memcpy(&bits, &shifted, sizeof bits);
    bits = (bits + 127) << 23;
    memcpy(&power, &bits, sizeof power);
    return series * power;
}

/* log(1 + x) = 2 atanh(x / (2 + x)), whose series is short for x in [0, 1]. */
static inline float log1p_unit(float x)
{
    float s = x / (2 + x), q = s * s;
    float tail = 1 / 9.0F + q * (1 / 11.0F + q * (1 / 13.0F + q * (1 / 15.0F)));
    return 2 * s * (1 + q * (1 / 3.0F + q * (1 / 5.0F + q * (1 / 7.0F + q * tail))));
}

static void exponentiate(float *values, size_t count)
{
    for (size_t i = 0; i < count; i++)
        values[i] = exp_nonpositive(values[i]);
}

static double logistic_loss(float *restrict scores, const float *restrict targets, size_t count, float scale)
{
    enum { BLOCK = 256 };
    double total = 0;
    for (size_t start = 0; start < count; start += BLOCK, scores += BLOCK, targets += BLOCK) {
        size_t length = count - start < BLOCK ? count - start : BLOCK;
        float losses[BLOCK];
        for (size_t i = 0; i < length; i++) {
            float sign = 2 * targets[i] - 1, margin = sign * scores[i],
                  odds = exp_nonpositive(-fabsf(margin));
            losses[i] = 0.5F * (fabsf(margin) - margin) + log1p_unit(odds);
            scores[i] = -sign * scale * (margin > 0 ? odds : 1) / (1 + odds);
        }
        total += sum(losses, length);
    }
    return total;
}

static double dot(const float *a, const float *b, const float *weights, size_t count)
{
    double lanes[LANES] = { 0 };
    size_t whole = count - count % LANES;
    for (size_t i = 0; i < whole; i += LANES)
        for (size_t lane = 0; lane < LANES; lane++)
            lanes[lane] += (double)a[i + lane] * b[i + lane] * (weights ? weights[i + lane] : 1);
    for (size_t i = whole; i < count; i++)
        lanes[0] += (double)a[i] * b[i] * (weights ? weights[i] : 1);
    return sum_lanes(lanes);
}

extern const struct chained CHAINED;
extern const struct skipping SKIPPING;
extern const struct panels PANELS;
extern const struct contrast CONTRAST;
extern const struct rowwise ROWWISE;

const struct kernels KERNELS = {
    .skipping = &SKIPPING,
    .panels = &PANELS,
    .contrast = &CONTRAST,
    .rowwise = &ROWWISE,
    .name = KERNELS_NAME,
    .chained = &CHAINED,
    .sgd = sgd,
    .momentum = momentum,
    .adam = adam,
    .adagrad = adagrad,
    .widen_bytes = widen_bytes,
    .add_bias = add_bias,
    .add_bias_relu = add_bias_relu,
    .sum_rows = sum_rows,
    .relu_back_sum_rows = relu_back_sum_rows,
    .sparse_forward = sparse_forward,
    .sparse_backward = sparse_backward,
    .exponentiate = exponentiate,
    .logistic_loss = logistic_loss,
    .dot = dot,
    .add_scaled = add_scaled,
};
