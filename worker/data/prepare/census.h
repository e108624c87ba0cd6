/* The pass over ratings that comes before the survey: it numbers the ids of the training rows in the order of
 * the files, whatever the number of ranks and threads, and measures the ratings. */
#pragma once

#include "worker/data/prepare/ids.h"
#include "worker/data/prepare/source.h"

/* `source` is bound to `plan`, which borrows `ids`. Adds the new ids and widens the plan; a plan that had
 * none also gets the ratings' scale. All ranks make the call together. */
LS_MUST_USE ls_status census_count_ids(const struct source *source, struct plan *plan, struct ids *ids,
                                       struct ls_error *err);
