/* A model's forward and backward pass over a batch of rows. All its memory is set aside when it is made. */
#pragma once

#include "worker/model/examples.h"

struct network;

/* `model` must outlive it. Without `dense_input` it takes sparse rows only. */
LS_MUST_USE ls_status network_new(const struct model *model, bool dense_input, struct network **out,
                                  struct ls_error *err);
void network_free(struct network *network); /* Accepts NULL. */

/* The most rows in a batch. Longer runs of rows go through in several. */
size_t network_capacity(const struct network *network);

/* Where the caller lists the next batch's row numbers. */
size_t *network_rows(struct network *network);
/* Makes the first `count` of those, at least 1, the batch. */
void network_load(struct network *network, const struct examples *examples, size_t count);
/* The same for the rows from `first` on. */
void network_load_range(struct network *network, const struct examples *examples, size_t first, size_t count);

/* Takes offsets[features] off each row of a dense batch. */
void network_centre(struct network *network, const float *offsets);

/* Returns outputs[count, model.outputs], valid until the next call. */
const float *network_forward(struct network *network, const float *parameters);

/* After forward: the loss summed over the batch. It overwrites the outputs, and readies backward to give
 * the gradient of scale * that sum. */
double network_loss(struct network *network, float scale);

/* Both are 0 but for a factorization: its penalty, summed over the batch, and the rows with an unseen id. */
double network_penalty(const struct network *network, const float *parameters);
size_t network_count_unseen(const struct network *network);

/* Where each block of the gradient goes. */
struct gradient {
    float *weights[MODEL_MOST_LAYERS], *bias[MODEL_MOST_LAYERS];
    /* If set, the first layer's weights are keyed: feature f has the row slots[f], which is always added to.
     */
    const uint32_t *slots;
};

/* A gradient that is laid out as the parameters are. */
struct gradient gradient_flat(const struct model *model, float *values);

/* After loss: sets the gradient, or adds to it. */
void network_backward(struct network *network, const float *parameters, const struct gradient *gradient,
                      bool accumulate);
/* The same one layer at a time, from the last. Afterwards that layer's weights are not read again. */
void network_backward_layer(struct network *network, size_t index, const float *parameters,
                            const struct gradient *gradient, bool accumulate);
