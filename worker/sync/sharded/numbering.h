/* Numbers keys in the order in which they turn up, in memory that follows their count and not their range. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "base/error.h"

struct numbering_cell {
    uint32_t key, number_after; /* The second is 0 in an empty cell. */
};

/* Start with a zeroed one. */
struct numbering {
    struct numbering_cell *cells;
    size_t capacity;
    unsigned bits;
};

/* Forgets all keys, and makes room for `most_keys`. */
LS_MUST_USE ls_status numbering_reset(struct numbering *numbering, size_t most_keys, struct ls_error *err);
void numbering_free(struct numbering *numbering);

/* A new key is appended to keys[*count], and its place there is its number. */
static inline uint32_t numbering_add(const struct numbering *numbering, uint32_t key, uint32_t *keys,
                                     size_t *count)
{
    size_t at = (key * 0x9e3779b97f4a7c15ULL) >> (64 - numbering->bits);
    while (numbering->cells[at].number_after && numbering->cells[at].key != key)
        at = (at + 1) & (((size_t)1 << numbering->bits) - 1);
    struct numbering_cell *cell = &numbering->cells[at];
    if (!cell->number_after) {
        keys[(*count)++] = key;
        *cell = (struct numbering_cell){ key, (uint32_t)*count };
    }
    return cell->number_after - 1;
}
