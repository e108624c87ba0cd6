/* One rank's private copy of the model, with its gradient and the optimizer's state, that takes steps of its
 * own. A step is replica_begin, the backward pass into `gradient` at `parameters`, and replica_step.
 *
 * If keyed_suits the job, the replica is keyed: a step costs, and changes, only the first layer's rows that
 * its share names. The rest of the parameters, [0, layers[0].weights) and [weight_count, parameter_count),
 * changes in every step. */
#pragma once

#include "worker/optimizer/optimizer.h"
#include "worker/train/batch.h"
#include "worker/train/state.h"

struct replica {
    float *parameters;        /* Whole. The caller may change them between steps. */
    struct gradient gradient; /* Set by replica_begin. */
    bool keyed;
};

/* All ranks call it together. The parameters start with their first values, the same on all ranks. `job` and
 * `optimizer` must outlive it. */
LS_MUST_USE ls_status replica_open(const struct job *job, const struct optimizer *optimizer,
                                   struct replica **out, struct ls_error *err);
void replica_close(struct replica *replica); /* Accepts NULL. */

/* Readies the gradient for `batch->own`. It is zero if that is empty. */
LS_MUST_USE ls_status replica_begin(struct replica *replica, const struct batch *batch, struct ls_error *err);
/* Applies the optimizer, as it has been prepared, with the gradient. */
void replica_step(struct replica *replica);
/* Adds the gradient to `sums`, which is laid out as the parameters are. */
void replica_add_gradient(const struct replica *replica, float *sums);

/* Of a keyed replica: the first layer's rows that shares have named since the last call, each once and in no
 * order. Valid until the next replica_begin. */
const uint32_t *replica_take_touched(struct replica *replica, size_t *count);

/* A checkpoint holds the mean of the ranks' optimizer states. All ranks call this before one is taken. */
LS_MUST_USE ls_status replica_gather_state(struct replica *replica, struct ls_error *err);
/* Adds that mean, to follow the model. With `own`, the replica's arrays become the rank's own arrays. */
void replica_list_state(struct replica *replica, bool own, struct trainer_state *state);
/* All ranks call it after the listed arrays have been filled in, unless their own arrays were: the replica
 * starts again from `model` and the mean state. */
LS_MUST_USE ls_status replica_restore(struct replica *replica, const float *model, struct ls_error *err);
