/* Opens new rows as the training rows were read, though they may lack the label or be saved another way. */
#pragma once

#include "cli/data.h"
#include "worker/data/prepare/plan.h"

/* `data` is the checkpoint's part of spec.data, and `keep` names more columns to read; both may be NULL.
 * `source` holds what the table borrows. */
LS_MUST_USE ls_status predict_source_open(struct data_source *source, const char *path,
                                          const struct plan *plan, const cJSON *data, const cJSON *keep,
                                          struct table **out, struct ls_error *err);
