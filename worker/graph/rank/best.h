/* The candidates that score highest. Of equals the one that is stored first wins. Those that make a known
 * edge or score no number are left out, as is an entity among its own neighbours. */
#pragma once

#include "worker/graph/rank/sweep.h"

struct candidate {
    uint64_t entity;
    float score;
};

struct inquiry {
    enum question question;
    struct query query;
    struct candidate *best; /* The caller's room for `top`. The best comes first. */
    size_t found;
};

enum { BEST_QUERY_BYTES = 64 }; /* That best_find takes for each. */

/* For at most sweep_capacity inquiries, in any order. */
LS_MUST_USE ls_status best_find(struct sweep *sweep, struct inquiry *inquiries, size_t count, size_t top,
                                struct ls_error *err);
