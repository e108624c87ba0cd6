/* Edges with an end that is in no training edge, whose vector is still the random one that it began as. */
#pragma once

#include "worker/graph/rank/ranking.h"

/* Among `count` of request->edges from `first` on. */
LS_MUST_USE ls_status unseen_count(const struct ranking_request *request, uint64_t first, uint64_t count,
                                   uint64_t *out, struct ls_error *err);
