/* Reads all edges of a set, a block at a time. */
#pragma once

#include <stdatomic.h>

#include "worker/graph/files/edges.h"

typedef ls_status edge_block_visitor(void *context, struct bucket_id bucket, struct edge *edges, size_t count,
                                     struct ls_error *err);

struct edge_walk {
    const struct graph_schema *schema;
    atomic_llong *ticks;
    const atomic_bool *stop; /* Ends the walk, with LS_RETRY, once it is true. */
};

/* The visitor may change the edges. */
LS_MUST_USE ls_status edge_walk_bucket(const struct edge_walk *walk, struct edge_set *set,
                                       struct bucket_id bucket, edge_block_visitor *visit, void *context,
                                       struct ls_error *err);

static inline size_t edge_walk_buckets(const struct edge_walk *walk)
{
    return walk->schema->grid[SIDE_LHS] * walk->schema->grid[SIDE_RHS];
}

static inline struct bucket_id edge_walk_bucket_id(const struct edge_walk *walk, size_t number)
{
    return (
        struct bucket_id){ { number / walk->schema->grid[SIDE_RHS], number % walk->schema->grid[SIDE_RHS] } };
}

/* Equal for duplicates, whatever their weights. */
uint64_t edge_hash(uint64_t key, struct bucket_id bucket, const struct edge *edge);
