/* A model as an HDF5 file; docs/training.md has the layout. Equal models give equal files. */
#pragma once

#include "worker/checkpoint/seal.h"
#include "worker/job.h"

enum { CHECKPOINT_FORMAT_VERSION = 1 };

struct checkpoint {
    cJSON *description; /* The parts of the spec that say how to use the model. */
    int64_t step;
    struct model model;
    struct classes classes;
    float *parameters;
};

/* From a run's spec, and what the job found in its data. The caller deletes it. */
cJSON *checkpoint_describe(const cJSON *spec, const struct job *job);

/* `path` appears whole or not at all. Its folder is made if missing. */
LS_MUST_USE ls_status checkpoint_save(const struct checkpoint *checkpoint, const char *path,
                                      struct checkpoint_file *file, struct ls_error *err);

/* LS_INVALID for a file that is missing, damaged, newer or no checkpoint. Free it after a failure too. */
LS_MUST_USE ls_status checkpoint_load(struct checkpoint *checkpoint, const char *path, struct ls_error *err);
void checkpoint_free(struct checkpoint *checkpoint);
