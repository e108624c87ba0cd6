/* A model as an HDF5 file; docs/training.md has the layout. Equal models give equal files. */
#pragma once

#include "worker/checkpoint/seal.h"
#include "worker/job.h"
#include "worker/train/state.h"

enum { CHECKPOINT_FORMAT_VERSION = 1 };

/* Laid out as the parameters are. */
struct checkpoint_array {
    char name[STATE_NAME_SIZE];
    float *values;
};

struct checkpoint {
    cJSON *description; /* The parts of the spec that say how to use the model, and the plan. */
    int64_t step;
    struct model model;
    struct classes classes;
    struct ids *ids; /* A factorization's, else NULL. */
    float *parameters;

    /* The trainer's state, which a final checkpoint lacks. */
    cJSON *numbers;
    const struct checkpoint_array *arrays;
    size_t array_count;
};

/* From a run's spec, and what the job found in its data. The caller deletes it. */
cJSON *checkpoint_describe(const cJSON *spec, const struct job *job);

/* Writes and seals a file, in a folder that is made if missing. It raises `ticks` as it goes. Errors do not
 * name it. */
LS_MUST_USE ls_status checkpoint_write(const struct checkpoint *checkpoint, const char *path,
                                       struct checkpoint_file *file, atomic_llong *ticks,
                                       struct ls_error *err);

/* These three are for a file whose seal has been checked. The last sets checkpoint->numbers, for the caller
 * to delete, and if there is room for parameters, fills it and the arrays. The model must be the one that was
 * saved. */
LS_MUST_USE ls_status checkpoint_is_resumable(const char *path, bool *resumable, struct ls_error *err);
LS_MUST_USE ls_status checkpoint_read_description(const char *path, cJSON **description,
                                                  struct ls_error *err);
LS_MUST_USE ls_status checkpoint_read_state(struct checkpoint *checkpoint, const char *path,
                                            struct ls_error *err);

/* Loads the model alone. LS_INVALID for a file that is missing, damaged, newer or no checkpoint. Free it
 * after a failure too. */
LS_MUST_USE ls_status checkpoint_load(struct checkpoint *checkpoint, const char *path, struct ls_error *err);
/* As checkpoint_read_ids, from a file whose seal has been checked. */
LS_MUST_USE ls_status checkpoint_load_ids(const char *path, struct ids **ids, struct ls_error *err);
void checkpoint_free(struct checkpoint *checkpoint);
