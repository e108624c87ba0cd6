/* Loads a run's data once on each node, and shapes the model to fit it. */
#pragma once

#include "worker/job.h"

/* The data sets that this rank must free itself, because no other shares them. */
struct inputs {
    struct dataset owned[SPLIT_COUNT];
};

/* Fills in job->splits, classes, model and network. `folder` is where relative paths start. Also after a
 * failure, call inputs_free. */
LS_MUST_USE ls_status inputs_load(struct inputs *inputs, struct job *job, const char *folder, int threads,
                                  struct ls_error *err);
void inputs_free(struct inputs *inputs, struct job *job);
