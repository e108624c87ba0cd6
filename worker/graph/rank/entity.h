/* An entity of any type as one number of 48 bits: its type, its partition and its offset. */
#pragma once

#include "worker/graph/schema.h"

_Static_assert(GRAPH_MOST_TYPES <= 256 && GRAPH_MOST_PARTITIONS <= 256, "each has a byte");

#define ENTITY_NONE UINT64_MAX

static inline uint64_t entity_at(size_t type, size_t partition, uint32_t offset)
{
    return (uint64_t)type << 40 | (uint64_t)partition << 32 | offset;
}

static inline size_t entity_type(uint64_t entity)
{
    return entity >> 40;
}

static inline size_t entity_partition(uint64_t entity)
{
    return entity >> 32 & 0xff;
}

static inline uint32_t entity_offset(uint64_t entity)
{
    return (uint32_t)entity;
}

static inline enum side side_opposite(enum side side)
{
    return side == SIDE_LHS ? SIDE_RHS : SIDE_LHS;
}

static inline uint64_t entity_of_edge(const struct graph_schema *schema, struct bucket_id bucket,
                                      const struct edge *edge, enum side side)
{
    size_t type = graph_relation(schema, edge->relation)->types[side];
    return entity_at(type, graph_partition(schema, type, bucket.sides[side]), edge->ends[side]);
}

static inline int entity_compare(uint64_t a, uint64_t b)
{
    return (a > b) - (a < b);
}
