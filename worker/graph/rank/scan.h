/* Passes over a set's edges, a block at a time. */
#pragma once

#include <stdatomic.h>

#include "worker/graph/files/edges.h"
#include "worker/graph/rank/entity.h"

enum { SCAN_BLOCK_EDGES = 4096 };

typedef void scan_visitor(void *context, struct bucket_id bucket, const struct edge *edges, size_t count);

struct scan {
    const struct graph_schema *schema;
    enum side major;    /* The buckets go in the order of their numbers on this side. */
    const bool *wanted; /* For scan_all, by that number. NULL for all. */
    scan_visitor *visit;
    void *context;
    int threads;
    atomic_llong *ticks; /* May be NULL. */
};

/* Visits from several threads at once. */
LS_MUST_USE ls_status scan_all(const struct scan *scan, struct edge_set *set, struct ls_error *err);
/* Visits `count` edges from the set's `first` on, in order, on this thread. */
LS_MUST_USE ls_status scan_range(const struct scan *scan, struct edge_set *set, uint64_t first,
                                 uint64_t count, struct ls_error *err);
