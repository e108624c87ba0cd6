/* The arithmetic of a factorization. Each id has a row of weights: its bias, and then its vector. A sparse
 * row has an entry for each of its two ids that training saw, in either order, and the prediction is
 *
 *   centre + unit * (global bias + user's bias + item's bias + user's vector . item's vector)
 *
 * The centre and the unit come from the training ratings, so that one set of defaults suits every scale. */
#pragma once

#include "worker/model/network.h"

/* The first value of a weight, by its place. */
float factorization_first_weight(const struct model *model, uint64_t seed, size_t place);

/* Sets predictions[x.count]. */
void factorization_forward(const struct model *model, const struct sparse_rows *x, const float *parameters,
                           float *predictions);

/* Adds the gradient of scale * (loss + penalty) / unit^2, summed over the rows. `errors` are scale *
 * (prediction - rating). */
void factorization_backward(const struct model *model, const struct sparse_rows *x, const float *parameters,
                            const float *errors, float scale, const struct gradient *gradient);

/* Summed over the rows, in the units of the loss. */
double factorization_penalty(const struct model *model, const struct sparse_rows *x, const float *parameters);

/* The rows that lack an id which training saw. */
size_t factorization_count_unseen(const struct sparse_rows *x);
