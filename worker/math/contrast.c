#include "worker/math/contrast.h"

#include <stdbool.h>

#include "worker/math/lanes.h"

/* exp(x) = 2^n * exp(r) for x <= 0, to 4 parts in a million. What is too small to matter becomes zero, which
 * keeps denormal numbers out of the products that follow. */
ALWAYS_INLINE lanes exp_nonpositive(lanes x)
{
    const lanes rounder = lanes_of(0x1.8p23F + 127); /* Leaves n's biased exponent in the low bits. */
    lanes shifted = lanes_fma(x, lanes_of(1.44269504F), rounder);
    lanes r = lanes_fma(shifted - rounder, lanes_of(-0.693147181F), x);
    /* In pairs of terms, which do not wait for each other. */
    lanes square = r * r, high = lanes_fma(r, lanes_of(1 / 120.0F), lanes_of(1 / 24.0F));
    lanes series = lanes_fma(square, high, lanes_fma(r, lanes_of(1 / 6.0F), lanes_of(0.5F)));
    series = lanes_fma(square, series, r + 1);
    return lanes_choose(x < -30, lanes_of(0), series * (lanes)((lane_words)shifted << 23));
}

/* log(1 + x) = 2 atanh(x / (2 + x)), for x in [0, 1]. */
ALWAYS_INLINE lanes log1p_unit(lanes x)
{
    lanes s = x / (2 + x), q = s * s;
    lanes series = lanes_fma(q, lanes_of(2 / 9.0F), lanes_of(2 / 7.0F));
    series = lanes_fma(q, series, lanes_of(2 / 5.0F));
    series = lanes_fma(q, series, lanes_of(2 / 3.0F));
    return s * lanes_fma(q, series, lanes_of(2));
}

ALWAYS_INLINE void add_to(float *sums, lanes x)
{
    lanes_store(sums, lanes_load(sums) + x);
}

/* Two maxima, because each waits for the one before it. */
ALWAYS_INLINE lanes highest(const float *column, size_t negatives, lanes level)
{
    lanes other = lanes_load(column + (negatives - 1) * CONTRAST_QUERIES);
    for (size_t i = 0; i + 1 < negatives; i += 2) {
        level = lanes_max(lanes_load(column + i * CONTRAST_QUERIES), level);
        other = lanes_max(lanes_load(column + (i + 1) * CONTRAST_QUERIES), other);
    }
    return lanes_max(other, level);
}

static void tally(struct contrast_block *block, size_t queries, const float *scores, size_t negatives,
                  float *odds)
{
    for (size_t q = 0; q < queries; q += LANES) {
        lanes before = lanes_load(block->level + q), level = highest(scores + q, negatives, before),
              total = { 0 };
        for (size_t i = 0; i < negatives; i++) {
            lanes some = exp_nonpositive(lanes_load(scores + i * CONTRAST_QUERIES + q) - level);
            lanes_store(odds + i * CONTRAST_QUERIES + q, some);
            total += some;
        }
        lanes_store(odds + negatives * CONTRAST_QUERIES + q, level);
        lanes_store(block->level + q, level);
        lanes_store(block->total + q,
                    lanes_fma(lanes_load(block->total + q), exp_nonpositive(before - level), total));
    }
}

ALWAYS_INLINE void share_out(struct contrast_block *block, size_t queries, const float *in, size_t negatives,
                             float *slopes, const bool from_odds)
{
    for (size_t q = 0; q < queries; q += LANES) {
        lanes level = lanes_load(block->level + q), sum = { 0 };
        lanes share = lanes_load(block->weight + q) / lanes_load(block->total + q);
        if (from_odds)
            share *= exp_nonpositive(lanes_load(in + negatives * CONTRAST_QUERIES + q) - level);
        for (size_t i = 0; i < negatives; i++) {
            lanes x = lanes_load(in + i * CONTRAST_QUERIES + q);
            /* Another thread may have raised a score since it was tallied. */
            lanes slope = share * (from_odds ? x : exp_nonpositive(lanes_min(lanes_of(0), x - level)));
            lanes_store(slopes + i * CONTRAST_SLOPE_ROW + q, slope);
            sum += slope;
        }
        add_to(block->slope + q, sum);
    }
}

static void softmax(struct contrast_block *block, size_t queries, const float *scores, size_t negatives,
                    float *slopes)
{
    share_out(block, queries, scores, negatives, slopes, false);
}

static void softmax_of_odds(struct contrast_block *block, size_t queries, const float *odds, size_t negatives,
                            float *slopes)
{
    share_out(block, queries, odds, negatives, slopes, true);
}

static void hinge(struct contrast_block *block, size_t queries, const float *scores, size_t negatives,
                  float *slopes)
{
    for (size_t q = 0; q < queries; q += LANES) {
        lanes level = lanes_load(block->level + q), weight = lanes_load(block->weight + q);
        lanes loss = { 0 }, sum = { 0 };
        for (size_t i = 0; i < negatives; i++) {
            lanes excess = lanes_load(scores + i * CONTRAST_QUERIES + q) - level;
            lanes slope = lanes_choose(excess >= 0, weight, lanes_of(0));
            lanes_store(slopes + i * CONTRAST_SLOPE_ROW + q, slope);
            loss += lanes_max(lanes_of(0), excess);
            sum += slope;
        }
        add_to(block->loss + q, weight * loss);
        add_to(block->slope + q, sum);
    }
}

static void softplus(struct contrast_block *block, size_t queries, const float *scores, size_t negatives,
                     float *slopes)
{
    for (size_t q = 0; q < queries; q += LANES) {
        lanes weight = lanes_load(block->weight + q), loss = { 0 }, sum = { 0 };
        for (size_t i = 0; i < negatives; i++) {
            lanes score = lanes_load(scores + i * CONTRAST_QUERIES + q);
            lanes odds = exp_nonpositive(-lanes_abs(score));
            lanes slope = weight * lanes_choose(score > 0, lanes_of(1), odds) / (1 + odds);
            lanes_store(slopes + i * CONTRAST_SLOPE_ROW + q, slope);
            loss += lanes_max(lanes_of(0), score) + log1p_unit(odds);
            sum += slope;
        }
        add_to(block->loss + q, weight * loss);
        add_to(block->slope + q, sum);
    }
}

const struct contrast CONTRAST = {
    .tally = tally,
    .softmax = softmax,
    .softmax_of_odds = softmax_of_odds,
    .hinge = hinge,
    .softplus = softplus,
};
