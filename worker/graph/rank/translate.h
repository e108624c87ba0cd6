/* An edge list by names, as buckets in a model's own numbers, in bounded memory. */
#pragma once

#include "worker/graph/files/edges.h"
#include "worker/graph/import/edge_list.h"
#include "worker/graph/rank/naming.h"

struct translation {
    struct edge_set *edges; /* The caller closes it. NULL if none is left. */
    uint64_t unknown;       /* Edges that are left out, because the model lacks one of their names. */
    char example[160];      /* One such name, as in: the entity "x". */
};

/* Makes `folder`, and writes the buckets under it. `notes` is as for edge_list_read. */
LS_MUST_USE ls_status translate_edges(struct naming *naming, const struct edge_list *list, const char *folder,
                                      uint64_t most_bytes, struct translation *out, cJSON *notes,
                                      struct ls_error *err);
