/* Uniform negatives. Each follows from its place alone, so it can be looked up ahead of its use. */
#pragma once

#include "worker/graph/schema.h"
#include "worker/math/hash.h"

/* The key of one chunk's draws for one side. `entry` is the relation's index in the schema. */
static inline uint64_t draws_key(uint64_t seed, size_t entry, size_t chunk, enum side replaced)
{
    return hash_mix(hash_mix(seed, entry), chunk * SIDE_COUNT + replaced);
}

static inline uint32_t draws_row(uint64_t key, size_t index, size_t rows)
{
    return (uint32_t)((hash_mix(key, index) >> 32) * rows >> 32);
}
