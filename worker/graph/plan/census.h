/* One pass over a run's edges before it trains, so that a bad one is found then, and not hours later. */
#pragma once

#include "run/spec.h"
#include "worker/graph/plan/edge_walk.h"

struct census {
    uint64_t digest;
    uint64_t unseen_entities; /* That it has and the training edges lack, */
    uint64_t unseen_edges;    /* and its edges with such an end. */
};

/* Splits may be NULL, but for the first. */
LS_MUST_USE ls_status census_take(const struct edge_walk *walk, struct edge_set *const splits[SPLIT_COUNT],
                                  struct census out[SPLIT_COUNT], struct ls_error *err);
