#include "worker/graph/plan/census.h"

#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "worker/math/hash.h"

struct taker {
    const struct graph_schema *schema;
    uint64_t *firsts; /* [type][GRAPH_MOST_PARTITIONS]: where a partition's entities begin among the bits. */
    uint8_t *trained, *counted;
    enum split split;
    struct census *census;
};

static bool test_bit(const uint8_t *bits, uint64_t at)
{
    return bits[at / 8] >> at % 8 & 1;
}

static void set_bit(uint8_t *bits, uint64_t at)
{
    bits[at / 8] |= (uint8_t)(1U << at % 8);
}

/* True if training never sees it. */
static bool count_end(struct taker *taker, struct bucket_id bucket, const struct edge *edge, int side)
{
    size_t type = graph_relation(taker->schema, edge->relation)->types[side];
    size_t partition = graph_partition(taker->schema, type, bucket.sides[side]);
    uint64_t at = taker->firsts[type * GRAPH_MOST_PARTITIONS + partition] + edge->ends[side];
    if (taker->split == SPLIT_TRAIN)
        set_bit(taker->trained, at);
    if (test_bit(taker->trained, at))
        return false;
    taker->census->unseen_entities += !test_bit(taker->counted, at);
    set_bit(taker->counted, at);
    return true;
}

static ls_status count_block(void *context, struct bucket_id bucket, struct edge *edges, size_t count,
                             struct ls_error *err)
{
    (void)err;
    struct taker *taker = context;
    for (const struct edge *edge = edges; edge < edges + count; edge++) {
        uint32_t weight;
        memcpy(&weight, &edge->weight, sizeof weight);
        taker->census->digest = hash_mix(taker->census->digest, edge_hash(weight, bucket, edge));
        bool head = count_end(taker, bucket, edge, SIDE_LHS), tail = count_end(taker, bucket, edge, SIDE_RHS);
        taker->census->unseen_edges += head || tail;
    }
    return LS_OK;
}

/* Returns how many there are. */
static uint64_t number_entities(const struct graph_schema *schema, uint64_t *firsts)
{
    uint64_t total = 0;
    for (size_t type = 0; type < schema->type_count; type++)
        for (size_t i = 0; i < schema->types[type].partitions; i++) {
            firsts[type * GRAPH_MOST_PARTITIONS + i] = total;
            total += schema->types[type].counts[i];
        }
    return total;
}

ls_status census_take(const struct edge_walk *walk, struct edge_set *const splits[SPLIT_COUNT],
                      struct census out[SPLIT_COUNT], struct ls_error *err)
{
    struct taker taker = { .schema = walk->schema };
    taker.firsts = memory_new(walk->schema->type_count * GRAPH_MOST_PARTITIONS, sizeof *taker.firsts);
    size_t bytes = number_entities(walk->schema, taker.firsts) / 8 + 1;
    taker.trained = memory_large(2, bytes, "counting the entities", err);
    ls_status rc = taker.trained ? LS_OK : LS_RETRY;
    for (; rc == LS_OK && taker.split < SPLIT_COUNT; taker.split++) {
        taker.counted = memset(taker.trained + bytes, 0, bytes);
        taker.census = &out[taker.split];
        *taker.census = (struct census){ 0 };
        for (size_t i = 0; rc == LS_OK && splits[taker.split] && i < edge_walk_buckets(walk); i++)
            rc = edge_walk_bucket(walk, splits[taker.split], edge_walk_bucket_id(walk, i), count_block,
                                  &taker, err);
        if (rc == LS_INVALID)
            ls_error_prefix(err, "spec.data.%s", split_names[taker.split]);
    }
    free(taker.trained);
    free(taker.firsts);
    return rc;
}
