/* The candidates that true edges name, for some queries. There can be more than fit in memory, so they come
 * in windows, each of which takes a pass over the edges.
 *
 * Candidates go in tiles of 1 << tile_bits. A cell is a tile with a query, and cells are numbered by tile and
 * then by query. A key is a cell's number, followed by the candidate's place in the tile. */
#pragma once

#include <stdatomic.h>

#include "worker/graph/files/edges.h"
#include "worker/graph/rank/query.h"

struct known_request {
    const struct graph_schema *schema;
    struct edge_set *const *sets;
    size_t set_count;
    enum side replaced;
    const struct query *queries; /* Distinct. */
    size_t query_count;
    unsigned tile_bits;
    int threads;
    atomic_llong *ticks;
};

struct known_window {
    uint64_t begin, end;    /* Cells. The last window ends at UINT64_MAX. */
    uint64_t *keys;         /* Rising and distinct. */
    size_t count, capacity; /* The latter is at least two tiles. */
};

static inline uint64_t known_cell(uint64_t candidate, size_t query, unsigned tile_bits)
{
    return (candidate >> tile_bits << QUERY_BITS) + query;
}

/* Moves on to the cells from window->end on, and takes as many as there is room for. */
LS_MUST_USE ls_status known_advance(struct known_window *window, const struct known_request *request,
                                    struct ls_error *err);
/* The place of the first key of this cell or a later one. */
size_t known_find(const struct known_window *window, uint64_t cell, unsigned tile_bits);
