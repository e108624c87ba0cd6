/* Adagrad for one update, with the slopes of whatever is used several times added up first.
 *
 * Every use of an entity's row is announced beforehand. The row is updated as its last slope arrives, while
 * it is still in the cache, so only rows between two uses take up room. */
#pragma once

#include "worker/graph/learn/learner.h"
#include "worker/graph/learn/room.h"
#include "worker/math/kernels.h"

struct ledger {
    const struct graph_schema *schema;
    const struct kernels *kernels;
    size_t stride; /* Between vectors in any of a learner's arrays. */
    float rate;

    struct account *accounts; /* A hash table by row. */
    size_t most_rows;
    unsigned account_bits;
    float *sums;
    uint32_t *free_sums;
    size_t free_count, sums_used;

    float *shared_slopes;
    bool *is_touched; /* For each `dimension` of them: whether a range in `touched` starts there. */
    struct shared_range *touched;
    size_t touched_count;
};

/* For up to `most_rows` different rows, of which `most_waiting` are between two uses at a time. */
void ledger_lay_out(struct ledger *ledger, size_t most_rows, size_t most_waiting, size_t most_edges,
                    struct room *room);
void ledger_open(struct ledger *ledger, size_t uses, float rate);
void ledger_announce(struct ledger *ledger, const struct embeddings *table, size_t row);
/* Takes the slopes[count, stride] of some uses. A row may have one use that is not announced, before its last
 * announced one. */
void ledger_book(struct ledger *ledger, struct embeddings *table, const uint32_t *rows, size_t count,
                 const float *slopes, bool announced);

/* Where to add the slopes of one operator or global vector. */
float *ledger_shared(struct ledger *ledger, size_t first, size_t size);
/* Updates those. */
void ledger_close(struct ledger *ledger, const struct learner_tables *tables, float relation_rate);
