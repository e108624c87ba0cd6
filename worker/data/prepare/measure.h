/* What the survey learns of one column from some rows. */
#pragma once

#include "worker/data/prepare/labels.h"

struct moments {
    double count, mean, squares; /* Of the usable values; the last is the sum of squared deviations. */
};

/* Values that cannot be categories of their own are counted under these keys, which no such value has. */
#define TALLY_GAPS \
    "\xff" \
    "gaps"
#define TALLY_UNFIT \
    "\xff" \
    "unfit" /* Too long, or not UTF-8. */

void moments_merge(struct moments *into, struct moments more);
/* `moments` has column->scaling_count places. */
LS_MUST_USE ls_status measure_numbers(const struct plan_column *column, const struct selection *selection,
                                      size_t pick, struct moments *moments, struct ls_error *err);

void tally_count(struct tally *tally, struct string key, uint64_t count);
void tally_overflow(struct tally *tally);
void measure_categories(const struct selection *selection, size_t pick, struct tally *tally);

/* A column's digest is the sum of each row's hash times DIGEST_BASE to the power of the rows before it, so
 * the digests of any runs of rows can be joined. `weights` has those powers for the selection's rows. */
#define DIGEST_BASE 0x9e3779b97f4a7c15ULL
LS_MUST_USE ls_status measure_digest(const struct selection *selection, size_t pick, const uint64_t *weights,
                                     uint64_t *digest, struct ls_error *err);
