/* Which rank trains which bucket next. It does no I/O and keeps no time: rank 0 runs it for the gang.
 *
 * A step is one batch. An epoch is every bucket's batches once, and a bucket may be handed out in several
 * stretches. A rank holds the partitions of the stretches that it has been given, until it releases them; no
 * partition is ever held by two. Partitions with one number are held together, whatever their types. */
#pragma once

#include "worker/graph/schema.h"

struct schedule;

struct stretch {
    struct bucket_id bucket;
    int64_t epoch;
    uint64_t first, count; /* Among the bucket's batches. */
};

/* batches[grid[SIDE_LHS] * grid[SIDE_RHS]] is copied, and may have zeros. With `aligned` the partitions are
 * in one space from the start. Without, each bucket of the first epoch touches a partition that is trained.
 */
struct schedule *schedule_new(const size_t grid[SIDE_COUNT], const uint64_t *batches, int ranks,
                              uint64_t seed, bool aligned);
void schedule_free(struct schedule *schedule); /* Accepts NULL. */

enum schedule_answer {
    SCHEDULE_GIVEN,
    SCHEDULE_BLOCKED, /* Others hold what is needed, or are finishing the epoch: release, and ask again. */
    SCHEDULE_SPENT,   /* All steps before the horizon have been handed out. */
};

/* A rank may ask for one more while it trains one, in order to load it meanwhile. That never leaves another
 * rank idle for want of partitions. */
enum schedule_answer schedule_take(struct schedule *schedule, int rank, int64_t horizon, struct stretch *out);
/* The rank's oldest stretch is over after `done` batches. The rest is handed out again. */
void schedule_finish(struct schedule *schedule, int rank, uint64_t done);
/* The rank has written that partition out. */
void schedule_release(struct schedule *schedule, int rank, size_t partition);
/* The batches that are finished, over all epochs. */
int64_t schedule_step(const struct schedule *schedule);

/* While no stretch is out. The state does not depend on the number of ranks. The caller deletes it. */
cJSON *schedule_save(const struct schedule *schedule);
LS_MUST_USE ls_status schedule_restore(struct schedule *schedule, const cJSON *state, struct ls_error *err);
