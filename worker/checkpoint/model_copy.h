/* Rank 0's own copy of what it is to write, where there is room for one: training then goes on meanwhile. */
#pragma once

#include "worker/checkpoint/checkpoint.h"

/* It starts as zeros. */
struct model_copy {
    bool taken; /* The same on all ranks. */
    float *values;
    struct checkpoint_array arrays[STATE_MOST_PIECES];
};

/* All ranks call it together. It copies the checkpoint's parameters or shards, the latter with their state if
 * it has numbers, and points it at the copy. If that would not be small beside the memory limit, nothing
 * changes. */
LS_MUST_USE ls_status model_copy_take(struct model_copy *copy, const struct job *job,
                                      struct checkpoint *checkpoint, struct ls_error *err);
void model_copy_free(struct model_copy *copy);
