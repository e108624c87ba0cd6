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

/* Returns outputs[count, model.outputs], valid until the next call. */
const float *network_forward(struct network *network, const float *parameters);

/* After forward: the loss summed over the batch. It overwrites the outputs, and readies backward to give
 * the gradient of scale * that sum. */
double network_loss(struct network *network, float scale);

/* After loss: sets `gradient`, laid out as the parameters are, or adds to it. */
void network_backward(struct network *network, const float *parameters, float *gradient, bool accumulate);
