/* A model as an HDF5 file; docs/training.md has the layout. Equal models give equal files. */
#pragma once

#include "worker/model/examples.h"

enum { CHECKPOINT_FORMAT_VERSION = 1 };

struct checkpoint {
    cJSON *description; /* The parts of the spec that say how to use the model. */
    int64_t step;
    struct model model;
    struct classes classes;
    float *parameters;
};

struct checkpoint_file {
    int64_t bytes;
    char checksum[72]; /* "sha256:" and hex digits. */
};

/* Picks a description from a run's spec, and adds the data's `columns` if it has names. The caller deletes
 * it. */
cJSON *checkpoint_describe(const cJSON *spec, const cJSON *columns);

/* `path` appears whole or not at all. Its folder is made if missing. */
LS_MUST_USE ls_status checkpoint_save(const struct checkpoint *checkpoint, const char *path,
                                      struct checkpoint_file *file, struct ls_error *err);

/* LS_INVALID for a file that is missing, damaged, newer or no checkpoint. Free it after a failure too. */
LS_MUST_USE ls_status checkpoint_load(struct checkpoint *checkpoint, const char *path, struct ls_error *err);
void checkpoint_free(struct checkpoint *checkpoint);

/* Covers all that was loaded, so that damage cannot pass for other weights. */
uint64_t checkpoint_hash(const struct checkpoint *checkpoint);
