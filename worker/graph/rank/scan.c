#include "worker/graph/rank/scan.h"

#include "worker/data/prepare/crew.h"

struct stretch {
    const struct scan *scan;
    struct edge_set *set;
    struct bucket_id bucket;
    uint64_t first, count;
};

static ls_status visit_block(void *context, size_t number, size_t thread, struct ls_error *err)
{
    (void)thread;
    const struct stretch *stretch = context;
    struct edge edges[SCAN_BLOCK_EDGES];
    uint64_t done = (uint64_t)number * SCAN_BLOCK_EDGES;
    size_t count = LS_MIN(stretch->count - done, SCAN_BLOCK_EDGES);
    ls_status rc = edge_set_read(stretch->set, stretch->bucket, stretch->first + done, count, edges, err);
    if (rc == LS_OK)
        stretch->scan->visit(stretch->scan->context, stretch->bucket, edges, count);
    if (stretch->scan->ticks)
        atomic_fetch_add(stretch->scan->ticks, 1);
    return rc;
}

static ls_status walk(const struct scan *scan, struct edge_set *set, uint64_t first, uint64_t count,
                      int threads, struct ls_error *err)
{
    const size_t *grid = scan->schema->grid;
    enum side minor = side_opposite(scan->major);
    ls_status rc = LS_OK;
    for (size_t i = 0; rc == LS_OK && count > 0 && i < grid[SIDE_LHS] * grid[SIDE_RHS]; i++) {
        struct stretch stretch = { .scan = scan, .set = set };
        stretch.bucket.sides[scan->major] = i / grid[minor];
        stretch.bucket.sides[minor] = i % grid[minor];
        uint64_t held = edge_set_count(set, stretch.bucket);
        stretch.first = LS_MIN(first, held);
        stretch.count = LS_MIN(count, held - stretch.first);
        first -= stretch.first;
        count -= stretch.count;
        if (stretch.count > 0 && (!scan->wanted || scan->wanted[i / grid[minor]]))
            rc = crew_run(visit_block, &stretch, (stretch.count - 1) / SCAN_BLOCK_EDGES + 1, threads, NULL,
                          err);
    }
    return rc;
}

ls_status scan_all(const struct scan *scan, struct edge_set *set, struct ls_error *err)
{
    return walk(scan, set, 0, edge_set_total(set), scan->threads, err);
}

ls_status scan_range(const struct scan *scan, struct edge_set *set, uint64_t first, uint64_t count,
                     struct ls_error *err)
{
    return walk(scan, set, first, count, 1, err);
}
