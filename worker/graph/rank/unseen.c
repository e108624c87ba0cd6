#include "worker/graph/rank/unseen.h"

#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "worker/graph/rank/scan.h"
#include "worker/math/hash.h"

enum { SLOTS_PER_EDGE = 4 };
static const uint64_t taken = 1ULL << 62, seen = 1ULL << 63;

/* The ends of some edges, as a hash set. */
struct ends {
    const struct graph_schema *schema;
    _Atomic uint64_t *slots; /* 0, or an entity with those two bits. */
    size_t mask;
    uint64_t unseen_edges;
};

static _Atomic uint64_t *slot_of(const struct ends *ends, uint64_t entity)
{
    size_t at = hash_mix(entity, 0) & ends->mask;
    while (ends->slots[at] && (ends->slots[at] & ~seen) != (entity | taken))
        at = (at + 1) & ends->mask;
    return &ends->slots[at];
}

static void add_ends(void *context, struct bucket_id bucket, const struct edge *edges, size_t count)
{
    struct ends *ends = context;
    for (size_t i = 0; i < count * SIDE_COUNT; i++) {
        uint64_t entity = entity_of_edge(ends->schema, bucket, &edges[i / SIDE_COUNT], i % SIDE_COUNT);
        *slot_of(ends, entity) = entity | taken;
    }
}

static void mark_seen(void *context, struct bucket_id bucket, const struct edge *edges, size_t count)
{
    struct ends *ends = context;
    for (size_t i = 0; i < count * SIDE_COUNT; i++) {
        _Atomic uint64_t *slot =
            slot_of(ends, entity_of_edge(ends->schema, bucket, &edges[i / SIDE_COUNT], i % SIDE_COUNT));
        if (*slot && !(*slot & seen))
            *slot |= seen;
    }
}

static void count_unseen(void *context, struct bucket_id bucket, const struct edge *edges, size_t count)
{
    struct ends *ends = context;
    for (const struct edge *edge = edges; edge < edges + count; edge++)
        ends->unseen_edges += !(*slot_of(ends, entity_of_edge(ends->schema, bucket, edge, SIDE_LHS)) &
                                *slot_of(ends, entity_of_edge(ends->schema, bucket, edge, SIDE_RHS)) & seen);
}

ls_status unseen_count(const struct ranking_request *request, uint64_t first, uint64_t count, uint64_t *out,
                       struct ls_error *err)
{
    size_t slots = 1024;
    while (slots < SLOTS_PER_EDGE * count && 2 * slots * sizeof(uint64_t) <= request->most_bytes)
        slots *= 2;
    struct ends ends = { request->schema, memory_large(slots, sizeof *ends.slots, "the edges' ends", err),
                         slots - 1, 0 };
    struct scan scan = {
        .schema = request->schema, .context = &ends, .threads = request->threads, .ticks = request->ticks
    };
    ls_status rc = ends.slots ? LS_OK : LS_RETRY;
    for (uint64_t done = 0; rc == LS_OK && done < count; done += slots / SLOTS_PER_EDGE) {
        uint64_t part = LS_MIN(count - done, slots / SLOTS_PER_EDGE);
        memset((void *)ends.slots, 0, slots * sizeof *ends.slots);
        scan.visit = add_ends;
        rc = scan_range(&scan, request->edges, first + done, part, err);
        scan.visit = mark_seen;
        if (rc == LS_OK)
            rc = scan_all(&scan, request->trained, err);
        scan.visit = count_unseen;
        if (rc == LS_OK)
            rc = scan_range(&scan, request->edges, first + done, part, err);
    }
    free((void *)ends.slots);
    *out = ends.unseen_edges;
    return rc;
}
