/* What follows from a graph's size: its partitions, its epochs, and whether the workers can train it. */
#pragma once

#include "worker/graph/learn/learner.h"

struct graph_means {
    const struct learner_settings *settings;
    int workers, threads;
    uint64_t most_bytes; /* Of one worker. */
};

/* The fewest partitions that keep the workers busy and leave them room, or else the most there can be.
 * entities[type_count] are the totals. It counts for the types whose `partitions` is 0. */
size_t sizing_choose_partitions(const struct graph_schema *schema, const uint64_t *entities,
                                const struct graph_means *means);

int64_t sizing_choose_epochs(uint64_t edges);

/* How many can train at once, whichever buckets they have. `schema` is laid out. */
int sizing_busy_workers(const struct graph_schema *schema);

/* `schema` has its counts. The errors say what would work. */
LS_MUST_USE ls_status sizing_check_workers(const struct graph_schema *schema, int workers,
                                           struct ls_error *err);
LS_MUST_USE ls_status sizing_check_memory(const struct graph_schema *schema, const struct graph_means *means,
                                          struct ls_error *err);
