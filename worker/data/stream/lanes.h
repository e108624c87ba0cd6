/* The order of streamed rows. The stored rows are cut into lanes, which are read side by side, so that every
 * batch draws evenly on the whole data however it is sorted. Each epoch, a lane takes its parts in a new
 * order from a new starting row. All of it is arithmetic on the parts' sizes, so any rank can work out any
 * step. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { LANES_MOST = 64 };

/* Consecutive rows of one part. */
struct span {
    size_t part;
    uint64_t first, rows;
};

/* Starts as { 0 }. Free `items`. */
struct spans {
    struct span *items;
    size_t count, room;
    uint64_t rows;
};

/* Leaves out an empty span. */
void spans_add(struct spans *spans, struct span span);
/* Adds rows [begin, end) of `from`, counted through all its spans. */
void spans_add_range(struct spans *spans, const struct spans *from, uint64_t begin, uint64_t end);
/* Puts the spans in an order that follows from `key`, and moves the rows before a random one to the end. */
void spans_shuffle(struct spans *spans, uint64_t key);

/* Lane i has the rows [starts[i], starts[i + 1]), and at least one. */
struct lanes {
    size_t count;
    uint64_t starts[LANES_MOST + 1];
};

/* How many lanes suit these rows, given the largest part's size, if their cursors may take `memory_bytes`. */
size_t lanes_suggest(const struct spans *spans, double part_bytes, size_t columns, double memory_bytes);
/* Makes up to `count` lanes of about one size, of at least one row. */
struct lanes lanes_cut(const struct spans *spans, size_t count);
/* How many of an epoch's first `rows` rows come from each lane. No count ever falls as `rows` rises. */
void lanes_divide(const struct lanes *lanes, uint64_t rows, uint64_t counts[LANES_MOST]);

/* value * numerator / denominator, rounded down, without overflow. */
static inline uint64_t lanes_scale(uint64_t value, uint64_t numerator, uint64_t denominator)
{
    return (uint64_t)(__extension__(unsigned __int128) value * numerator / denominator);
}
