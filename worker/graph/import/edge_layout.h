/* What the start of an edge list in text says about its separator, its header and its columns. */
#pragma once

#include "worker/graph/import/edge_columns.h"
#include "worker/graph/import/edge_line.h"

struct edge_sample {
    const struct edge_list *list;
    const char *path;
    const char *begin, *end; /* Whole lines. */
    size_t line;             /* How many come before them. */
    bool whole;              /* Nothing follows. */
    /* The columns of the source's first file, which serve a file without a header. Its width may be 0. */
    struct edge_columns first;
    cJSON *notes;
};

/* Points into the sample. */
struct edge_layout {
    struct edge_dialect dialect;
    struct edge_columns columns; /* Its width is 0 if the sample has no line with cells. */
    struct string header;        /* Without its line end; empty if there is none. */
    const char *body;
};

/* Errors do not name the file. */
LS_MUST_USE ls_status edge_layout_find(const struct edge_sample *sample, struct edge_layout *out,
                                       struct ls_error *err);
