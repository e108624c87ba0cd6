/* What the start of a CSV file says about its separator, its header and where its rows begin. */
#pragma once

#include "worker/data/table.h"
#include "worker/data/text/csv_record.h"

enum { CSV_MOST_COLUMNS = 1 << 20 };

struct csv_sample {
    const char *begin, *end; /* Whole lines. */
    size_t line;             /* How many come before them. */
    bool whole;              /* Nothing follows. */
    const struct table_request *request;
    const struct table_schema *first; /* Of the source's first file, or NULL. */
    bool first_has_backslashes;
};

/* Points into the sample. */
struct csv_layout {
    struct csv_dialect dialect;
    size_t width;         /* 0 if the sample has no record. */
    struct string header; /* Without its line end; empty if there is none. */
    bool header_has_words;
    const char *body;
};

LS_MUST_USE ls_status csv_layout_find(const struct csv_sample *sample, struct csv_layout *out,
                                      struct ls_error *err);

/* The record's end if it is no row, being blank or a comment; else NULL. */
const char *csv_pass_filler(const char *at, const char *end, struct csv_dialect dialect, size_t width);
