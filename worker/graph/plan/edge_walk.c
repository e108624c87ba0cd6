#include "worker/graph/plan/edge_walk.h"

#include <stdlib.h>

#include "base/memory.h"
#include "worker/math/hash.h"

enum { BLOCK_EDGES = 1 << 16 };

ls_status edge_walk_bucket(const struct edge_walk *walk, struct edge_set *set, struct bucket_id bucket,
                           edge_block_visitor *visit, void *context, struct ls_error *err)
{
    uint64_t total = edge_set_count(set, bucket);
    struct edge *edges = memory_new(LS_MIN(total, BLOCK_EDGES) + 1, sizeof *edges);
    ls_status rc = LS_OK;
    for (uint64_t first = 0; rc == LS_OK && first < total; first += BLOCK_EDGES) {
        size_t count = LS_MIN(total - first, BLOCK_EDGES);
        atomic_fetch_add(walk->ticks, 1);
        rc = atomic_load(walk->stop) ? ls_fail(err, LS_RETRY, "stopped while reading the edges")
                                     : edge_set_read(set, bucket, first, count, edges, err);
        if (rc == LS_OK)
            rc = visit(context, bucket, edges, count, err);
    }
    free(edges);
    return rc;
}

uint64_t edge_hash(uint64_t key, struct bucket_id bucket, const struct edge *edge)
{
    for (int side = 0; side < SIDE_COUNT; side++)
        key = hash_mix(key, (uint64_t)bucket.sides[side] << 32 | edge->ends[side]);
    return hash_mix(key, edge->relation);
}
