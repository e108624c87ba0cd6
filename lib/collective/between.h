/* The rounds between nodes. Each starts after a barrier of the node, and in each every node hears from every
 * other. Together these give links the promise that they rely on. */
#pragma once

#include "collective/gang.h"

/* The same stretch of every rank's slice of the first `count` elements: what one round moves. */
struct window {
    const struct buffer *buffer;
    size_t count, skip, width;
};

/* What a window shows of one rank's slice. */
struct slice window_part(const struct collective *c, const struct window *window, int rank);

/* Points the terms of this node's ranks at their values from `begin` on. */
void gang_set_terms(struct collective *c, const struct buffer *buffer, size_t begin);
/* Copies a range of this rank's values to the other members'. */
void gang_spread(const struct collective *c, const struct buffer *buffer, struct slice range);

/* Brings the other nodes' partial sums of this rank's part, and points their terms at them. */
LS_MUST_USE ls_status between_scatter(struct collective *c, const struct window *window,
                                      struct ls_error *err);

/* Brings the parts of the other nodes' ranks to every member. */
LS_MUST_USE ls_status between_gather(struct collective *c, const struct window *window, struct ls_error *err);

/* Brings the leader the other nodes' partial sums of the whole range, and points their terms at them. The
 * next rounds go on up to `count`. */
LS_MUST_USE ls_status between_swap(struct collective *c, const struct buffer *buffer, struct slice range,
                                   size_t count, struct ls_error *err);
