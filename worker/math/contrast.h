/* Losses that set one true score against those of many negatives. A query is a column, so that no sum runs
 * across a register. A score that is no number makes the loss none. */
#pragma once

#include <stddef.h>

enum {
    CONTRAST_QUERIES = 64,  /* scores[negatives, CONTRAST_QUERIES] */
    CONTRAST_SLOPE_ROW = 80 /* slopes[negatives, this]: at 64, a column would fall into few cache sets. */
};
#define CONTRAST_IGNORED (-1e30F) /* A score that adds nothing to any loss. */

/* Some queries' state, while their negatives come in any number of parts. */
struct contrast_block {
    float weight[CONTRAST_QUERIES];
    /* For softmax, the highest score, and the sum of exp(score - level). For hinge, the score from which on a
     * negative counts. */
    float level[CONTRAST_QUERIES], total[CONTRAST_QUERIES];
    /* The sums of the negatives' losses (but for softmax) and of their slopes. */
    float loss[CONTRAST_QUERIES], slope[CONTRAST_QUERIES];
};

/* Sets slopes = d(loss) / d(scores), for the first `queries` columns and perhaps more. */
typedef void contrast_kernel(struct contrast_block *block, size_t queries, const float *scores,
                             size_t negatives, float *slopes);

struct contrast {
    /* Updates `level` and `total`. All parts pass through here before any goes to `softmax`. Leaves
     * odds[negatives + 1, CONTRAST_QUERIES], which may take the scores' place: each exp(score - level), and
     * that level. */
    void (*tally)(struct contrast_block *block, size_t queries, const float *scores, size_t negatives,
                  float *odds);
    contrast_kernel *softmax, *hinge, *softplus;
    contrast_kernel *softmax_of_odds; /* Faster, from those in place of the scores. */
};
