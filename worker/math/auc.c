#include "worker/math/auc.h"

#include <math.h>
#include <string.h>

/* An unsigned number that sorts as the float does. */
static uint32_t sort_key(float score)
{
    uint32_t bits;
    score += 0.0F; /* -0 becomes 0. */
    memcpy(&bits, &score, sizeof bits);
    return bits >> 31 ? ~bits : bits | 0x80000000U;
}

/* By radix: L-BFGS evaluates after every step, and qsort would cost more than the step. */
static void sort(uint32_t *keys, uint32_t *spare, size_t count)
{
    for (unsigned shift = 0; shift < 32; shift += 8) {
        size_t places[257] = { 0 };
        for (size_t i = 0; i < count; i++)
            places[(keys[i] >> shift & 255) + 1]++;
        for (size_t digit = 1; digit < 256; digit++)
            places[digit] += places[digit - 1];
        for (size_t i = 0; i < count; i++)
            spare[places[keys[i] >> shift & 255]++] = keys[i];
        uint32_t *sorted = spare;
        spare = keys;
        keys = sorted;
    }
}

double auc_compute(const float *scores, const float *targets, size_t count, uint32_t *scratch)
{
    size_t negatives = 0, positives = 0;
    for (size_t i = 0; i < count; i++)
        scratch[targets[i] > 0 ? count - ++positives : negatives++] = sort_key(scores[i]);
    if (!negatives || !positives)
        return NAN;
    sort(scratch, scratch + count, negatives);
    sort(scratch + negatives, scratch + count, positives);

    double wins = 0;
    for (size_t i = negatives, below = 0, up_to = 0; i < count; i++) {
        while (below < negatives && scratch[below] < scratch[i])
            below++;
        while (up_to < negatives && scratch[up_to] <= scratch[i])
            up_to++;
        wins += (double)(below + up_to) / 2;
    }
    return wins / ((double)negatives * (double)positives);
}

void auc_count(double *counts, const float *scores, const float *targets, size_t count)
{
    for (size_t i = 0; i < count; i++)
        counts[2 * (sort_key(scores[i]) >> (32 - AUC_BIN_BITS)) + (targets[i] > 0)]++;
}

double auc_of_counts(const double *counts)
{
    double negatives = 0, positives = 0, wins = 0;
    for (const double *bin = counts; bin < counts + (size_t)2 * AUC_BINS; bin += 2) {
        wins += bin[1] * (negatives + bin[0] / 2);
        negatives += bin[0];
        positives += bin[1];
    }
    return negatives > 0 && positives > 0 ? wins / (negatives * positives) : NAN;
}
