/* What the start of a CSV file says about the rest: its dialect, its header and the use of each column. */
#pragma once

#include "worker/data/csv_cells.h"
#include "worker/data/dataset.h"

enum { CSV_MOST_COLUMNS = 1 << 20 };
enum { CSV_UNUSED = -1, CSV_LABEL = -2 };

struct csv_table {
    char delimiter, point;
    size_t width;
    char **names; /* [width], or NULL without a header. */
    int *uses;    /* [width]: CSV_UNUSED, CSV_LABEL, or the index of a feature. */
    size_t features;
    const char *body; /* Where the rows start in the text; NULL if there are none. */
};

/* `text` is the file's first lines, or all of them if `whole`. `out` starts as { 0 } and needs csv_table_free
 * also after a failure. */
LS_MUST_USE ls_status csv_table_detect(const char *text, const char *end, bool whole,
                                       const struct dataset_request *request, struct csv_table *out,
                                       struct ls_error *err);
/* The step of that which sets `uses` and `features`, from `width` and `names`. */
LS_MUST_USE ls_status csv_table_choose(struct csv_table *table, const struct dataset_request *request,
                                       struct ls_error *err);
void csv_table_free(struct csv_table *table);

/* Puts the column's name and index before an error. */
void csv_table_blame(const struct csv_table *table, size_t column, struct ls_error *err);

/* Names that make a column the label; ends with NULL. */
extern const char *const csv_label_names[];
