/* A plan as far as the manifest and the schema settle it. The survey's findings complete it. */
#pragma once

#include "worker/data/prepare/preparation.h"

/* Wider lists have one mean and deviation for all their elements. */
enum { MOST_SEPARATE_ELEMENTS = 4096 };

/* What is asked of a column. */
struct wish {
    bool named; /* In data.features or a transform, so no default leaves it out. */
    bool standardize, fill_by_mean;
    size_t most_categories, least_count; /* 0 for the default. */
};

struct draft {
    struct plan *plan;
    struct wish *wishes; /* One for each of its columns. */
    bool needs_statistics;
};

/* With `as_stored`, every column is taken as ready-made features. The caller frees both of *draft's arrays,
 * also after a failure. */
LS_MUST_USE ls_status draft_make(struct draft *draft, const struct table *table, const struct spec_data *data,
                                 bool has_label, bool as_stored, struct ls_error *err);

/* Its first step: a plan with room for every column, and none in it. */
LS_MUST_USE ls_status draft_begin(struct draft *draft, const struct table_schema *schema,
                                  struct ls_error *err);
/* A copy that JSON can hold. The caller frees it. */
char *draft_valid_name(const char *name);

/* Takes `reason` over. */
void column_drop(struct plan_column *column, char *reason);
