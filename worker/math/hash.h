/* Seeded randomness without state: a value depends only on what is hashed, so any rank can compute any part.
 */
#pragma once

#include <stdint.h>

/* Separate streams of one seed. */
enum hash_purpose { HASH_WEIGHTS = 1, HASH_ORDER, HASH_LANES, HASH_HOLD_OUT };

/* The SplitMix64 generator's output for `index` in the stream `key`. */
static inline uint64_t hash_mix(uint64_t key, uint64_t index)
{
    uint64_t x = key + (index + 1) * 0x9e3779b97f4a7c15ULL;
    x = (x ^ x >> 30) * 0xbf58476d1ce4e5b9ULL;
    x = (x ^ x >> 27) * 0x94d049bb133111ebULL;
    return x ^ x >> 31;
}

/* Uniform in [-1, 1). */
static inline float hash_signed_unit(uint64_t key, uint64_t index)
{
    return (float)(hash_mix(key, index) >> 40) * 0x1p-23F - 1;
}
