#include "worker/data/stream/lanes.h"

#include <math.h>
#include <stdlib.h>

#include "base/memory.h"
#include "worker/math/hash.h"

enum { PAGE_BYTES = 1 << 20 };
/* Open pages leave the caches between a lane's turns, so lanes beyond the ample must be cheap. */
enum { AMPLE_LANES = 16, CHEAP_BYTES = 192 << 20 };

void spans_add(struct spans *spans, struct span span)
{
    if (span.rows == 0)
        return;
    if (spans->count == spans->room) {
        spans->room = 2 * spans->room + 4;
        spans->items = memory_resize(spans->items, spans->room, sizeof span);
    }
    spans->items[spans->count++] = span;
    spans->rows += span.rows;
}

void spans_add_range(struct spans *spans, const struct spans *from, uint64_t begin, uint64_t end)
{
    uint64_t at = 0;
    for (size_t i = 0; i < from->count && at < end; at += from->items[i++].rows) {
        const struct span *span = &from->items[i];
        uint64_t low = LS_MAX(at, begin), high = LS_MIN(at + span->rows, end);
        if (low < high)
            spans_add(spans, (struct span){ span->part, span->first + (low - at), high - low });
    }
}

void spans_shuffle(struct spans *spans, uint64_t key)
{
    if (spans->count == 0)
        return;
    for (size_t i = 1; i < spans->count; i++) {
        size_t other = hash_mix(key, i) % (i + 1);
        struct span moved = spans->items[i];
        spans->items[i] = spans->items[other];
        spans->items[other] = moved;
    }
    /* Otherwise lanes over parts that are each sorted would all be at the same label at the same time. */
    struct spans turned = { 0 };
    uint64_t start = hash_mix(key, 0) % spans->rows;
    spans_add_range(&turned, spans, start, spans->rows);
    spans_add_range(&turned, spans, 0, start);
    free(spans->items);
    *spans = turned;
}

/* Starting within a part means decoding half of it in vain, once for each lane and epoch. So the lanes grow
 * more slowly than the parts: 4 for one part, and all 64 from 256 on, where that costs an eighth. */
size_t lanes_suggest(const struct spans *spans, double part_bytes, size_t columns, double memory_bytes)
{
    /* A cursor holds a page of each column, stored and decoded, and at most about its whole part. */
    double cursor_bytes = PAGE_BYTES + 2 * fmin(part_bytes, (double)columns * PAGE_BYTES);
    double squares = 0; /* A few large parts among many small ones count as a few. */
    for (size_t i = 0; i < spans->count; i++)
        squares += (double)spans->items[i].rows * (double)spans->items[i].rows;
    double count = fmin(4 * (double)spans->rows / sqrt(fmax(squares, 1)), memory_bytes / cursor_bytes);
    count = fmin(count, fmax(AMPLE_LANES, CHEAP_BYTES / cursor_bytes));
    return (size_t)fmax(fmin(count, LANES_MOST), 1);
}

struct lanes lanes_cut(const struct spans *spans, size_t count)
{
    struct lanes lanes = { 0 };
    uint64_t span_start = 0, reach = spans->rows / count / 2;
    const struct span *span = spans->items;
    for (size_t i = 1; i < count; i++) {
        uint64_t cut = lanes_scale(spans->rows, i, count);
        while (span_start + span->rows <= cut)
            span_start += span++->rows;
        uint64_t back = cut - span_start, on = span->rows - back;
        if (LS_MIN(back, on) <= reach) /* A cut between parts costs no skipping. */
            cut = back <= on ? cut - back : cut + on;
        if (cut > lanes.starts[lanes.count] && cut < spans->rows)
            lanes.starts[++lanes.count] = cut;
    }
    lanes.starts[++lanes.count] = spans->rows;
    return lanes;
}

/* Rounding each lane's share by itself would not add up, and rounding running totals lets a small lane's
 * count fall. Halving does neither. */
void lanes_divide(const struct lanes *lanes, uint64_t rows, uint64_t counts[LANES_MOST])
{
    const uint64_t *starts = lanes->starts;
    counts[0] = rows;
    for (size_t half = LANES_MOST / 2; half > 0; half /= 2) {
        for (size_t left = 0, right = half; right < lanes->count; left += 2 * half, right += 2 * half) {
            uint64_t end = starts[LS_MIN(right + half, lanes->count)];
            counts[right] = lanes_scale(counts[left], end - starts[right], end - starts[left]);
            counts[left] -= counts[right];
        }
    }
}
