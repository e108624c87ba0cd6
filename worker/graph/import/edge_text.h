/* One file of an edge list in delimited text. The table's reader of CSV does not serve: it trims and
 * normalises names, takes some for gaps, and cannot tell a header among columns of text. */
#pragma once

#include "worker/data/input.h"
#include "worker/graph/import/edge_columns.h"

/* One reading of a list. */
struct edge_reading {
    const struct edge_list *list;
    edge_visitor *visit;
    void *context;
    cJSON *notes;
    struct edge_columns first; /* Of the first file with any; zeroed until then. */
};

/* Errors do not name the file. */
LS_MUST_USE ls_status edge_text_read(struct edge_reading *reading, const struct input *in,
                                     struct ls_error *err);
