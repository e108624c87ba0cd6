/* The collectives, and the choice of algorithm for each. */
#include <string.h>

#include "collective/between.h"

enum {
    SLICE_UNIT = 16,          /* Floats in a cache line. */
    MAILBOX_MOST_READ = 8192, /* Floats that a rank reads from all mailboxes together. */
};

struct slice collective_slice(size_t count, int rank, int size)
{
    size_t units = count / SLICE_UNIT + (count % SLICE_UNIT > 0), each = units / size, extra = units % size;
    size_t first = rank * each + LS_MIN((size_t)rank, extra), last = first + each + ((size_t)rank < extra);
    return (struct slice){ LS_MIN(first * SLICE_UNIT, count), LS_MIN(last * SLICE_UNIT, count) };
}

/* The most floats for each rank that fit in a round. */
static size_t round_width(const struct collective *c)
{
    size_t bytes = LS_MIN(c->link_ops->round_bytes / c->watch.size, c->link_ops->parcel_bytes);
    return bytes / sizeof(float) / SLICE_UNIT * SLICE_UNIT;
}

static size_t longest_slice(const struct collective *c, size_t count)
{
    return collective_slice(count, 0, c->watch.size).end;
}

static struct window first_window(const struct collective *c, const struct buffer *buffer, size_t count)
{
    size_t longest = longest_slice(c, count);
    return (struct window){ buffer, count, 0, c->link ? LS_MIN(longest, round_width(c)) : longest };
}

static bool next_window(const struct collective *c, struct window *window)
{
    size_t longest = longest_slice(c, window->count);
    window->skip += window->width;
    window->width = LS_MIN(window->width, longest - window->skip);
    return window->width > 0;
}

/* Sums `range` over all ranks into every member's values. The terms of other nodes must be set. */
static void reduce_in_place(struct collective *c, const struct buffer *buffer, struct slice range)
{
    float *own = buffer->public.values;
    bool pair = c->node.size == 2;
    float *twin = buffer->first + (pair ? 1 - c->node.index : 0) * buffer->stride;
    gang_set_terms(c, buffer, range.begin);
    for (size_t at = range.begin; at < range.end; at += TREE_BLOCK) {
        size_t count = LS_MIN(TREE_BLOCK, range.end - at);
        tree_sum(&c->tree, 0, c->watch.size, at - range.begin, count, own + at, pair ? twin + at : NULL);
        if (!pair)
            gang_spread(c, buffer, (struct slice){ at, at + count });
    }
}

static void prefetch_to_write(const float *line)
{
#if defined(__x86_64__) /* The builtin gives a plain prefetch unless all targets are known to have this one. \
                         */
    __asm__("prefetchw %0" : : "m"(*line));
#else
    __builtin_prefetch(line, 1);
#endif
}

/* One node, few values: all post a copy and all sum everything, which saves the second barrier. Two mailboxes
 * take turns, since a peer may still be reading the last one. */
static ls_status reduce_by_mailbox(struct collective *c, const struct buffer *buffer, size_t count)
{
    size_t begin = c->mailbox_turn++ % 2 * MAILBOX_FLOATS;
    memcpy(c->mailboxes->values + begin, buffer->public.values, count * sizeof(float));
    ls_status rc = node_barrier(&c->node);
    if (rc != LS_OK)
        return rc;
    gang_set_terms(c, (const struct buffer *)c->mailboxes, begin);
    /* Moving a line between cores takes long, but many can be under way at once. The peers have finished with
     * this rank's other mailbox, so it can be fetched back now, ahead of the next round. */
    const float *peer = c->tree.terms[(c->watch.rank + 1) % c->watch.size].values;
    for (size_t at = 0; at < count; at += SLICE_UNIT)
        __builtin_prefetch(peer + at);
    c->tree.terms[c->watch.rank].values = buffer->public.values;
    tree_sum(&c->tree, 0, c->watch.size, 0, count, buffer->public.values, NULL);
    for (size_t at = 0; at < count; at += SLICE_UNIT)
        prefetch_to_write(c->mailboxes->values + (MAILBOX_FLOATS - begin) + at);
    return LS_OK;
}

/* Every node's leader gets everything and sums it: half the rounds of reduce_by_slice. */
static ls_status reduce_by_leader(struct collective *c, const struct buffer *buffer, size_t count,
                                  struct ls_error *err)
{
    struct slice range = { 0, 0 };
    do {
        range = (struct slice){ range.end, LS_MIN(range.end + round_width(c), count) };
        ls_status rc = node_barrier(&c->node);
        if (rc != LS_OK || (rc = between_swap(c, buffer, range, count, err)) != LS_OK)
            return rc;
        if (c->node.index == 0)
            reduce_in_place(c, buffer, range);
    } while (range.end < count);
    return node_barrier(&c->node);
}

/* Every rank sums its own slice and hands it to all: the fewest bytes. */
static ls_status reduce_by_slice(struct collective *c, const struct buffer *buffer, size_t count,
                                 struct ls_error *err)
{
    struct window window = first_window(c, buffer, count);
    do {
        ls_status rc = node_barrier(&c->node);
        if (rc != LS_OK || (c->link && (rc = between_scatter(c, &window, err)) != LS_OK))
            return rc;
        reduce_in_place(c, buffer, window_part(c, &window, c->watch.rank));
    } while (next_window(c, &window));
    window = first_window(c, buffer, count);
    for (bool more = c->link; more; more = next_window(c, &window)) {
        ls_status rc = node_barrier(&c->node);
        if (rc != LS_OK || (rc = between_gather(c, &window, err)) != LS_OK)
            return rc;
    }
    return node_barrier(&c->node);
}

static ls_status all_reduce(struct collective *c, const struct buffer *buffer, size_t count,
                            add_function *add, struct ls_error *err)
{
    c->tree.add = add;
    if (c->watch.size == 1)
        return LS_OK;
    if (!c->link && count <= MAILBOX_FLOATS && count * c->watch.size <= MAILBOX_MOST_READ)
        return reduce_by_mailbox(c, buffer, count);
    /* Two ranks move the same bytes either way. */
    if (c->link &&
        (c->watch.size == 2 || (count <= round_width(c) && count * sizeof(float) * c->placement.most_pieces <=
                                                               c->link_ops->latency_bytes)))
        return reduce_by_leader(c, buffer, count, err);
    return reduce_by_slice(c, buffer, count, err);
}

static ls_status reduce_scatter(struct collective *c, const struct buffer *buffer, size_t count,
                                collective_sink *sink, void *context, struct ls_error *err)
{
    struct window window = first_window(c, buffer, count);
    c->tree.add = c->add_floats;
    do {
        ls_status rc = node_barrier(&c->node);
        if (rc != LS_OK || (c->link && (rc = between_scatter(c, &window, err)) != LS_OK))
            return rc;
        struct slice part = window_part(c, &window, c->watch.rank);
        gang_set_terms(c, buffer, part.begin);
        for (size_t at = part.begin; at < part.end; at += TREE_BLOCK) {
            size_t length = LS_MIN(TREE_BLOCK, part.end - at);
            sink(context, at, length, tree_view(&c->tree, 0, c->watch.size, at - part.begin, length));
        }
    } while (next_window(c, &window));
    return LS_OK;
}

static ls_status all_gather(struct collective *c, const struct buffer *buffer, size_t count,
                            struct ls_error *err)
{
    if (!c->link && buffer->kind == BUFFER_REPLICATED)
        return node_barrier(&c->node);
    struct window window = first_window(c, buffer, count);
    do {
        ls_status rc = node_barrier(&c->node);
        if (rc != LS_OK || (c->link && (rc = between_gather(c, &window, err)) != LS_OK))
            return rc;
        gang_spread(c, buffer, window_part(c, &window, c->watch.rank));
    } while (next_window(c, &window));
    return node_barrier(&c->node);
}

static ls_status check_buffer(const struct buffer *buffer, size_t count, bool summed, struct ls_error *err)
{
    if (count > buffer->public.capacity)
        return ls_fail(err, LS_INVALID, "%zu values do not fit a buffer of %zu", count,
                       buffer->public.capacity);
    if (summed && buffer->kind == BUFFER_REPLICATED)
        return ls_fail(err, LS_INVALID, "a replicated buffer cannot be summed");
    return LS_OK;
}

ls_status collective_all_reduce(struct collective *c, struct collective_buffer *buffer, size_t count,
                                struct ls_error *err)
{
    const struct buffer *inner = (const struct buffer *)buffer;
    ls_status rc = check_buffer(inner, count, true, err);
    return gang_finish(c, rc == LS_OK ? all_reduce(c, inner, count, c->add_floats, err) : rc, err);
}

ls_status collective_reduce_scatter(struct collective *c, struct collective_buffer *buffer, size_t count,
                                    collective_sink *sink, void *context, struct ls_error *err)
{
    const struct buffer *inner = (const struct buffer *)buffer;
    ls_status rc = check_buffer(inner, count, true, err);
    return gang_finish(c, rc == LS_OK ? reduce_scatter(c, inner, count, sink, context, err) : rc, err);
}

ls_status collective_all_gather(struct collective *c, struct collective_buffer *buffer, size_t count,
                                struct ls_error *err)
{
    const struct buffer *inner = (const struct buffer *)buffer;
    ls_status rc = check_buffer(inner, count, false, err);
    return gang_finish(c, rc == LS_OK ? all_gather(c, inner, count, err) : rc, err);
}

ls_status collective_barrier(struct collective *c, struct ls_error *err)
{
    ls_status rc =
        c->link ? reduce_by_leader(c, (const struct buffer *)c->doubles, 0, err) : node_barrier(&c->node);
    return gang_finish(c, rc, err);
}

ls_status collective_sum(struct collective *c, double *values, size_t count, struct ls_error *err)
{
    ls_status rc = LS_OK;
    for (size_t done = 0; rc == LS_OK && done < count; done += SUM_FLOATS / 2) {
        size_t length = LS_MIN(SUM_FLOATS / 2, count - done);
        memcpy(c->doubles->values, values + done, length * sizeof *values);
        rc = all_reduce(c, (const struct buffer *)c->doubles, 2 * length, add_doubles, err);
        if (rc == LS_OK)
            memcpy(values + done, c->doubles->values, length * sizeof *values);
    }
    return gang_finish(c, rc, err);
}
