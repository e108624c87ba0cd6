#include "worker/data/stream/lane_reader.h"

#include <stdlib.h>

#include "base/memory.h"
#include "worker/math/hash.h"

enum { ROWS_AT_A_TIME = 4096 }; /* Between signs of life, and looks at whether to stop. */

static void plan_route(struct lane_reader *r, uint64_t key, uint64_t skipped)
{
    struct spans whole = { 0 };
    spans_add_range(&whole, &r->stored, 0, r->stored.rows);
    if (r->request->order.shuffled)
        spans_shuffle(&whole, key);
    r->route.count = r->route.rows = r->next_span = 0;
    spans_add_range(&r->route, &whole, skipped, whole.rows);
    free(whole.items);
}

static ls_status read_some(struct lane_reader *r, size_t most, struct builder *rows, struct ls_error *err)
{
    if (!r->cursor) {
        const struct span *span = &r->route.items[r->next_span++];
        ls_status rc = feed_cursor_open(r->request->feed, span->part, span->first, &r->cursor, err);
        if (rc != LS_OK)
            return rc;
        r->cursor_rows = span->rows;
    }
    size_t count = LS_MIN(LS_MIN(most, ROWS_AT_A_TIME), r->cursor_rows);
    ls_status rc = feed_cursor_read(r->cursor, count, rows, NULL, err);
    r->cursor_rows -= count;
    if (r->cursor_rows == 0) {
        feed_cursor_close(r->cursor);
        r->cursor = NULL;
    }
    if (r->request->ticks)
        atomic_fetch_add_explicit(r->request->ticks, 1, memory_order_relaxed);
    return rc;
}

static ls_status make_room(const struct lane_reader *r, struct window *window, struct ls_error *err)
{
    struct feed_shape shape = feed_shape(r->request->feed);
    window->rows.set = (struct dataset){ .layout = shape.layout, .features = shape.features };
    window->order = memory_large(r->window_rows, sizeof *window->order, "the shuffle buffer", err);
    if (!window->order)
        return LS_RETRY;
    return builder_reserve(&window->rows, r->window_rows,
                           lanes_scale(shape.entries, r->window_rows, shape.rows), err);
}

static void set_order(struct window *window, bool shuffled, uint64_t key)
{
    for (uint32_t i = 0; i < window->rows.set.rows; i++) {
        uint32_t other = shuffled ? (uint32_t)((hash_mix(key, i) >> 32) * (i + 1) >> 32) : i;
        window->order[i] = window->order[other];
        window->order[other] = i;
    }
}

ls_status lane_reader_fill(struct lane_reader *reader, struct window *window, struct ls_error *err)
{
    const struct stream_request *request = reader->request;
    uint64_t epoch = reader->next / reader->stored.rows, first = reader->next % reader->stored.rows;
    uint64_t key = hash_mix(hash_mix(hash_mix(request->seed, HASH_LANES), epoch), reader->number);
    size_t count = LS_MIN(reader->window_rows, reader->stored.rows - first);
    if (first == 0 || reader->route.count == 0)
        plan_route(reader, hash_mix(key, 0), first);
    ls_status rc = window->order ? LS_OK : make_room(reader, window, err);
    window->rows.set.rows = 0;
    window->begin = reader->next;
    reader->next += count;
    while (rc == LS_OK && window->rows.set.rows < count)
        rc = atomic_load(reader->cancelled)
                 ? ls_fail(err, LS_RETRY, "reading was cancelled")
                 : read_some(reader, count - window->rows.set.rows, &window->rows, err);
    if (rc == LS_OK)
        set_order(window, request->order.shuffled, hash_mix(key, first + 1));
    return rc;
}

void lane_reader_free(struct lane_reader *reader)
{
    feed_cursor_close(reader->cursor);
    free(reader->stored.items);
    free(reader->route.items);
}

void window_free(struct window *window)
{
    dataset_free(&window->rows.set);
    free(window->order);
}
