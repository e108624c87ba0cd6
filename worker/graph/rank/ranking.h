/* Ranks each edge's true ends among all entities of their type, whatever the partitions, in bounded memory.
 * A candidate that scores as much as the true one, or no number, counts against the model. */
#pragma once

#include <stdatomic.h>

#include "collective/collective.h"
#include "run/exit_record.h"
#include "worker/graph/files/edges.h"
#include "worker/graph/files/model.h"

/* What is the same for every model of one graph: the edges, and the true ones to filter by. */
struct ranking;

struct ranking_request {
    const struct graph_schema *schema;
    struct edge_set *edges;
    struct edge_set *const *known; /* Filtered out of the candidates, as `edges` are. */
    size_t known_count;
    struct edge_set *trained; /* To count the edges with an end that training never saw. May be NULL. */
    struct collective *gang;  /* All its ranks make each call together, and share the work. May be NULL. */
    int threads;
    uint64_t most_bytes; /* Of working memory. */
    atomic_llong *ticks; /* May be NULL. */
};

/* What the request points at must outlive it. */
LS_MUST_USE ls_status ranking_open(const struct ranking_request *request, struct ranking **out,
                                   struct ls_error *err);
void ranking_close(struct ranking *ranking); /* Accepts NULL. */

/* Sets PREFIX/mrr, hits@1, hits@3, hits@10 and mean_rank, which are filtered; raw_mrr, raw_hits@1 and
 * raw_hits@10; and with `trained`, unseen_edges. All ranks get the same figures. Without edges it sets
 * none. Its memory is given back on return. */
LS_MUST_USE ls_status ranking_score(struct ranking *ranking, const struct graph_model *model,
                                    const char *prefix, struct run_result *figures, struct ls_error *err);
