/* Scores a batch of queries against all their candidates, which pass through memory a tile at a time. A score
 * has the same bits whatever the partitions, the batch, the threads and the memory. */
#pragma once

#include <stdatomic.h>

#include "worker/graph/files/edges.h"
#include "worker/graph/files/model.h"
#include "worker/graph/rank/query.h"

enum { SWEEP_WIDEST_TILE = 1024 };

struct sweep_request {
    const struct graph_model *model;
    struct edge_set *const *known;
    size_t known_count;
    uint64_t most_queries; /* That the caller has. */
    size_t query_bytes;    /* What the caller keeps for each, out of most_bytes. */
    uint64_t most_bytes;
    int threads;
    atomic_llong *ticks; /* May be NULL. */
};

struct sweep;

/* What the request points at must outlive it. */
LS_MUST_USE ls_status sweep_open(const struct sweep_request *request, struct sweep **out,
                                 struct ls_error *err);
void sweep_close(struct sweep *sweep); /* Accepts NULL. */
/* The most queries, or answers, in a call. At least 1. */
size_t sweep_capacity(const struct sweep *sweep);

/* Starts a batch. The queries rise by query_compare, and must last until the next batch. */
LS_MUST_USE ls_status sweep_ask(struct sweep *sweep, enum question question, const struct query *queries,
                                size_t count, struct ls_error *err);

struct answer {
    uint64_t entity;
    uint32_t query;
    float score;
};
/* Sets the scores of some candidates, as sweep_run will find them. They go in the order of their queries. */
LS_MUST_USE ls_status sweep_score(struct sweep *sweep, struct answer *answers, size_t count,
                                  struct ls_error *err);

/* One query's scores for the `count` candidates from `first` on. */
struct scored {
    size_t query;
    uint64_t first;
    const float *scores;
    const uint32_t *known; /* The places of those that make a known edge, rising. */
    size_t count, known_count;
};
/* Several threads call it at once, for the same query too. */
typedef void sweep_visitor(void *context, const struct scored *scored);
LS_MUST_USE ls_status sweep_run(struct sweep *sweep, sweep_visitor *visit, void *context,
                                struct ls_error *err);
