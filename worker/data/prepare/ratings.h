/* Finds the user, the item and the rating among a table's columns. */
#pragma once

#include "worker/data/prepare/draft.h"

/* As draft_make, for a factorization. The census completes the plan. */
LS_MUST_USE ls_status ratings_draft(struct draft *draft, const struct table *table,
                                    const struct spec_data *data, struct ls_error *err);
