/* A worker's training threads. Each takes the next batch as soon as it is free, and goes on from one lot to
 * the next without waiting for the others. One thread makes the calls. */
#pragma once

#include "worker/graph/learn/learner.h"
#include "worker/graph/train/batcher.h"
#include "worker/graph/train/rates.h"

enum { POOL_MOST_LOTS = 2 };

/* Some batches of one window. */
struct lot {
    struct window *window;
    uint64_t first, count; /* Among the bucket's. */
    int64_t first_step;    /* For the learning rate. */
    struct learner_tables tables;
};

struct tally {
    int64_t batches, edges;
    double loss; /* Summed over the edges. */
};

static inline void tally_add(struct tally *sum, struct tally part)
{
    *sum = (struct tally){ sum->batches + part.batches, sum->edges + part.edges, sum->loss + part.loss };
}

struct pool_setup {
    const struct graph_schema *schema;
    const struct learner_settings *learner;
    const struct graph_rates *rates;
    int threads;
    struct wakeup *wakeup; /* Sent when a lot is over. */
};

struct thread_pool;

/* What the setup points at must outlive it. Close *out after a failure too. */
LS_MUST_USE ls_status pool_open(const struct pool_setup *setup, struct thread_pool **out,
                                struct ls_error *err);
void pool_close(struct thread_pool *pool); /* Waits for the batches in hand. Accepts NULL. */

/* Those that were added and not yet collected. */
size_t pool_count_lots(const struct thread_pool *pool);
void pool_add(struct thread_pool *pool, const struct lot *lot);
/* Shortens the lots to the batches that have been begun. */
void pool_cut(struct thread_pool *pool);
/* The oldest lot if it is over, else NULL. It lasts until the next pool_add. */
const struct lot *pool_collect(struct thread_pool *pool);
/* Adds the batches that were finished since the last call. */
void pool_add_to_tally(struct thread_pool *pool, struct tally *tally);
