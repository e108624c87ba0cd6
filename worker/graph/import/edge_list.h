/* An edge list as names: delimited text, whose names are kept exactly, or any other table format. */
#pragma once

#include "worker/data/sides.h"
#include "worker/data/table.h"

struct edge_list {
    struct spec_source source; /* Its path is local: a file, a folder or a glob. */
    const char *folder;        /* Where relative paths start, or NULL. */
    const cJSON *csv;          /* As spec.data.csv, or NULL. */
    const cJSON *columns; /* Head, relation and tail, or head and tail, by name or index. NULL to detect. */
    const cJSON *weight;  /* A column, or NULL. */
    bool open_ends;       /* An end may be empty, as in a query. */
    bool unweighted;      /* The reader has no use for weights, so a column of them deserves no remark. */
    bool one_type;        /* Equal names at the two ends are one entity, which may deserve a remark. */
    atomic_llong *ticks;  /* May be NULL. */
};

/* Names are UTF-8 of at most GRAPH_MOST_NAME_BYTES, and last for the call. */
struct named_edge {
    struct string ends[SIDE_COUNT];
    struct string relation; /* Its data is NULL in a list without relations. */
    float weight;           /* 1 without that column. */
};

typedef ls_status edge_visitor(void *context, const struct named_edge *edge, struct ls_error *err);

/* Visits the edges in their order, in bounded memory. Errors name the file and the place, and so does an
 * LS_INVALID of `visit`. Remarks for people are added to the array `notes`, which may be NULL. */
LS_MUST_USE ls_status edge_list_read(const struct edge_list *list, edge_visitor *visit, void *context,
                                     cJSON *notes, struct ls_error *err);
