#include "worker/graph/import/key_sort.h"

#include <string.h>

enum { FEW = 24, MOST_BITS = 10 };

static void insert_all(const struct keyed *from, struct keyed *to, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        struct keyed item = from[i];
        size_t place = i;
        for (; place > 0 && to[place - 1].key > item.key; place--)
            to[place] = to[place - 1];
        to[place] = item;
    }
}

static int bit_length(uint64_t value)
{
    return value ? 64 - __builtin_clzll(value) : 0;
}

/* Deals the items out by the highest bits in which they differ, and then sorts each pile. */
void key_sort(struct keyed *items, struct keyed *spare, size_t count)
{
    uint64_t differing = 0;
    for (size_t i = 0; count > FEW && i < count; i++)
        differing |= items[i].key ^ items[0].key;
    if (!differing) {
        insert_all(items, items, count);
        return;
    }
    int bits = LS_MIN(bit_length(count), MOST_BITS), shift = LS_MAX(bit_length(differing) - bits, 0);
    size_t piles = (size_t)1 << bits, ends[(1 << MOST_BITS) + 1];
    memset(ends, 0, (piles + 1) * sizeof *ends);
    for (size_t i = 0; i < count; i++)
        ends[(items[i].key >> shift & (piles - 1)) + 1]++;
    for (size_t pile = 0; pile < piles; pile++)
        ends[pile + 1] += ends[pile];
    for (size_t i = 0; i < count; i++)
        spare[ends[items[i].key >> shift & (piles - 1)]++] = items[i];
    for (size_t pile = 0, first = 0; pile < piles; first = ends[pile++])
        if (ends[pile] - first > FEW)
            key_sort(spare + first, items + first, ends[pile] - first);
    insert_all(spare, items, count); /* No item has to leave its pile. */
}
