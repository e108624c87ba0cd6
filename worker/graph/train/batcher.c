#include "worker/graph/train/batcher.h"

#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "worker/graph/train/io_task.h"
#include "worker/math/hash.h"
#include "worker/train/order.h"

enum { WINDOWS = 2, BLOCKS_IN_WINDOW = 128 };
enum random_stream { STREAM_BLOCKS, STREAM_EDGES, STREAM_BATCHES, STREAM_NEGATIVES };

struct batcher {
    struct batcher_setup setup;
    struct window windows[WINDOWS], *in_hand;
    size_t *cursors, *ends; /* For each relation, if they are static. */
    struct io_task io_task;
};

static uint64_t stream_of(const struct window *window, enum random_stream stream)
{
    return hash_mix(hash_mix(window->key, stream), window->first);
}

struct edge_batch window_batch(const struct window *window, uint64_t batch)
{
    size_t first = window->order[batch - window->first] * window->batch_edges;
    return (struct edge_batch){ window->edges + first,
                                LS_MIN(window->batch_edges, window->edge_count - first),
                                hash_mix(stream_of(window, STREAM_NEGATIVES), batch) };
}

/* The bucket is cut into blocks, which each epoch puts in another order. A short one stays last. */
static ls_status gather(const struct batcher *d, struct window *window, struct ls_error *err)
{
    uint64_t total = edge_set_count(d->setup.edges, window->bucket),
             first = window->first * window->batch_edges;
    if (total == window->edge_count)
        return edge_set_read(d->setup.edges, window->bucket, 0, window->edge_count, window->edges, err);
    size_t block_edges = LS_MAX(d->setup.window_batches * window->batch_edges / BLOCKS_IN_WINDOW, 1);
    struct order blocks = order_of_epoch(total / block_edges, true, hash_mix(window->key, STREAM_BLOCKS), 0);
    ls_status rc = LS_OK;
    for (size_t done = 0, count; rc == LS_OK && done < window->edge_count; done += count) {
        size_t block = (first + done) / block_edges, within = (first + done) % block_edges;
        if (block < blocks.rows)
            order_fill(&blocks, block, 1, &block);
        count = LS_MIN(block_edges - within, window->edge_count - done);
        rc = edge_set_read(d->setup.edges, window->bucket, block * block_edges + within, count,
                           window->edges + done, err);
    }
    return rc;
}

/* Uniform in [0, last], which is far below 2^32. */
static size_t pick(uint64_t key, size_t last)
{
    return (size_t)((hash_mix(key, last) >> 32) * (last + 1) >> 32);
}

static void swap_edges(struct edge *a, struct edge *b)
{
    struct edge kept = *a;
    *a = *b;
    *b = kept;
}

/* In place. Each relation's edges stay in random order. */
static void group_by_relation(const struct batcher *d, struct window *window)
{
    size_t relations = d->setup.schema->relation_ids, *cursors = d->cursors, *ends = d->ends;
    struct edge *edges = window->edges;
    memset(ends, 0, relations * sizeof *ends);
    for (size_t i = 0; i < window->edge_count; i++)
        ends[edges[i].relation]++;
    for (size_t id = 0; id < relations; id++) {
        cursors[id] = id ? ends[id - 1] : 0;
        ends[id] += cursors[id];
    }
    for (size_t id = 0; id < relations; id++)
        while (cursors[id] < ends[id]) {
            struct edge *edge = &edges[cursors[id]];
            swap_edges(edge, &edges[cursors[edge->relation]++]);
        }
}

static ls_status fill_window(void *context, struct ls_error *err)
{
    const struct batcher *d = context;
    struct window *window = d->in_hand;
    ls_status rc = gather(d, window, err);
    if (rc != LS_OK)
        return rc;
    balance_apply(d->setup.balance, window->bucket, window->edges, window->edge_count);
    uint64_t key = stream_of(window, STREAM_EDGES);
    for (size_t i = 1; i < window->edge_count; i++)
        swap_edges(&window->edges[i], &window->edges[pick(key, i)]);
    if (d->cursors)
        group_by_relation(d, window);
    key = stream_of(window, STREAM_BATCHES);
    for (uint32_t i = 0; i < window->count; i++) {
        size_t other = pick(key, i);
        window->order[i] = window->order[other];
        window->order[other] = i;
    }
    return LS_OK;
}

static uint64_t largest_bucket(const struct batcher_setup *setup)
{
    uint64_t most = 0;
    for (size_t lhs = 0; lhs < setup->schema->grid[SIDE_LHS]; lhs++)
        for (size_t rhs = 0; rhs < setup->schema->grid[SIDE_RHS]; rhs++)
            most = LS_MAX(most, edge_set_count(setup->edges, (struct bucket_id){ { lhs, rhs } }));
    return most;
}

ls_status batcher_open(const struct batcher_setup *setup, struct batcher **out, struct ls_error *err)
{
    struct batcher *d = *out = memory_new(1, sizeof *d);
    d->setup = *setup;
    d->io_task = (struct io_task){ .task = fill_window, .context = d, .wakeup = setup->wakeup };
    size_t edges = LS_MIN(largest_bucket(setup), setup->window_batches * setup->batch_edges);
    for (struct window *window = d->windows; window < d->windows + WINDOWS; window++) {
        window->batch_edges = setup->batch_edges;
        window->order = memory_new(edges / setup->batch_edges + 1, sizeof *window->order);
        if (!(window->edges = memory_large(edges + 1, sizeof *window->edges, "the edges in hand", err)))
            return LS_RETRY;
    }
    if (!setup->schema->dynamic && setup->schema->relation_ids > 1) {
        d->cursors = memory_new(2 * setup->schema->relation_ids, sizeof *d->cursors);
        d->ends = d->cursors + setup->schema->relation_ids;
    }
    return io_task_open(&d->io_task, err);
}

void batcher_close(struct batcher *batcher)
{
    if (!batcher)
        return;
    io_task_close(&batcher->io_task);
    for (size_t i = 0; i < WINDOWS; i++) {
        free(batcher->windows[i].edges);
        free(batcher->windows[i].order);
    }
    free(batcher->cursors);
    free(batcher);
}

static void begin(struct batcher *d, struct window *window, struct bucket_id bucket, int64_t epoch,
                  uint64_t first)
{
    uint64_t left = edge_set_count(d->setup.edges, bucket) - first * window->batch_edges;
    uint64_t of_epoch = hash_mix(hash_mix(d->setup.seed, HASH_ORDER), (uint64_t)epoch);
    window->bucket = bucket;
    window->epoch = epoch;
    window->first = first;
    window->edge_count = LS_MIN(left, d->setup.window_batches * window->batch_edges);
    window->count = batcher_count_batches(window->edge_count, window->batch_edges);
    window->key = hash_mix(of_epoch, bucket.sides[SIDE_LHS] * GRAPH_MOST_PARTITIONS + bucket.sides[SIDE_RHS]);
    window->ready = false;
    d->in_hand = window;
    io_task_begin(&d->io_task);
}

ls_status batcher_get(struct batcher *d, struct bucket_id bucket, int64_t epoch, uint64_t batch,
                      struct window **out, struct ls_error *err)
{
    uint64_t first = batch - batch % d->setup.window_batches;
    struct window *unused = NULL;
    *out = NULL;
    if (io_task_is_done(&d->io_task)) {
        ls_status rc = io_task_finish(&d->io_task, err);
        if (rc != LS_OK)
            return rc;
        d->in_hand->ready = true;
    }
    for (struct window *window = d->windows; window < d->windows + WINDOWS; window++) {
        if (window->ready && window->epoch == epoch && window->first == first &&
            memcmp(&window->bucket, &bucket, sizeof bucket) == 0)
            *out = window;
        if (!unused && !window->users)
            unused = window;
    }
    if (!*out && unused && !d->io_task.under_way)
        begin(d, unused, bucket, epoch, first);
    return LS_OK;
}
