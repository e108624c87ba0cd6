/* spec.checkpoint.from: the first weights come from another run. */
#pragma once

#include "run/environment.h"
#include "worker/job.h"

/* All ranks call it together. *out is laid out as job->model's parameters, and the caller frees it. `folder`
 * is where a relative path starts. */
LS_MUST_USE ls_status warm_start_load(const struct job *job, const struct identity *identity,
                                      const char *folder, float **out, struct ls_error *err);
