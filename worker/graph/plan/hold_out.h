/* spec.data's fractions, for edges that are in buckets already. */
#pragma once

#include "run/spec.h"
#include "worker/graph/plan/edge_walk.h"

/* Writes OUTPUT/train, and a folder for each split with a fraction. An edge's duplicates go where it goes. */
LS_MUST_USE ls_status hold_out_write(const struct edge_walk *walk, struct edge_set *edges,
                                     const double fractions[SPLIT_COUNT], uint64_t seed, const char *output,
                                     struct ls_error *err);
