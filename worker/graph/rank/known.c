#include "worker/graph/rank/known.h"

#include <pthread.h>
#include <stdlib.h>

#include "base/memory.h"
#include "worker/graph/rank/scan.h"
#include "worker/math/hash.h"

enum { SLOTS_PER_QUERY = 4 };

struct collection {
    const struct known_request *request;
    uint32_t *slots; /* A query's number plus 1, or 0. */
    size_t slot_mask;
    pthread_mutex_t lock; /* Of the window. */
    struct known_window *window;
};

static uint32_t *slot_of(const struct collection *c, struct query query)
{
    size_t at = hash_mix(query.anchor, query.relation) & c->slot_mask;
    while (c->slots[at] && query_compare(&c->request->queries[c->slots[at] - 1], &query) != 0)
        at = (at + 1) & c->slot_mask;
    return &c->slots[at];
}

static int compare_keys(const void *a, const void *b)
{
    return entity_compare(*(const uint64_t *)a, *(const uint64_t *)b);
}

static void drop_repeats(struct known_window *window)
{
    qsort(window->keys, window->count, sizeof *window->keys, compare_keys);
    size_t kept = 0;
    for (size_t i = 0; i < window->count; i++)
        if (kept == 0 || window->keys[i] != window->keys[kept - 1])
            window->keys[kept++] = window->keys[i];
    window->count = kept;
}

size_t known_find(const struct known_window *window, uint64_t cell, unsigned tile_bits)
{
    size_t low = 0, high = window->count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (window->keys[middle] >> tile_bits < cell)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

/* Half of the room holds a whole cell, so the window never shrinks to nothing. */
static void make_room(struct known_window *window, unsigned tile_bits)
{
    drop_repeats(window);
    if (window->count <= window->capacity / 2)
        return;
    window->end = window->keys[window->capacity / 2] >> tile_bits;
    window->count = known_find(window, window->end, tile_bits);
}

static void collect(void *context, struct bucket_id bucket, const struct edge *edges, size_t count)
{
    struct collection *c = context;
    const struct known_request *request = c->request;
    struct known_window *window = c->window;
    unsigned bits = request->tile_bits;
    uint64_t keys[SCAN_BLOCK_EDGES];
    size_t found = 0;
    for (const struct edge *edge = edges; edge < edges + count; edge++) {
        uint64_t anchor = entity_of_edge(request->schema, bucket, edge, side_opposite(request->replaced));
        uint32_t slot = *slot_of(c, (struct query){ anchor, edge->relation });
        if (!slot)
            continue;
        uint64_t candidate = entity_of_edge(request->schema, bucket, edge, request->replaced);
        keys[found++] = known_cell(candidate, slot - 1, bits) << bits | (candidate & ((1U << bits) - 1));
    }
    pthread_mutex_lock(&c->lock);
    for (size_t i = 0; i < found; i++) {
        if (window->count == window->capacity)
            make_room(window, bits);
        if (keys[i] >> bits >= window->begin && keys[i] >> bits < window->end)
            window->keys[window->count++] = keys[i];
    }
    pthread_mutex_unlock(&c->lock);
}

ls_status known_advance(struct known_window *window, const struct known_request *request,
                        struct ls_error *err)
{
    struct collection c = { .request = request, .lock = PTHREAD_MUTEX_INITIALIZER, .window = window };
    while (c.slot_mask < SLOTS_PER_QUERY * request->query_count - 1)
        c.slot_mask = 2 * c.slot_mask + 1;
    c.slots = memory_new(c.slot_mask + 1, sizeof *c.slots);
    bool wanted[GRAPH_MOST_PARTITIONS] = { 0 }, anywhere = false;
    for (size_t i = 0; i < request->query_count; i++) {
        struct query query = request->queries[i];
        *slot_of(&c, query) = (uint32_t)i + 1;
        wanted[entity_partition(query.anchor)] = true;
        anywhere |= request->schema->types[entity_type(query.anchor)].partitions == 1;
    }
    window->begin = window->end;
    window->end = UINT64_MAX;
    window->count = 0;
    const struct scan scan = { .schema = request->schema,
                               .major = side_opposite(request->replaced),
                               .wanted = anywhere ? NULL : wanted,
                               .visit = collect,
                               .context = &c,
                               .threads = request->threads,
                               .ticks = request->ticks };
    ls_status rc = LS_OK;
    for (size_t i = 0; rc == LS_OK && i < request->set_count; i++)
        rc = scan_all(&scan, request->sets[i], err);
    drop_repeats(window);
    free(c.slots);
    return rc;
}
