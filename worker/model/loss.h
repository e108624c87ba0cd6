/* Losses on a model's raw outputs. A classifier of two classes has one output, positive for the second class.
 */
#pragma once

#include "worker/math/kernels.h"

/* Turns outputs[rows, width] into scale * d(loss)/d(output), and returns the loss summed over the rows.
 * A target is a class number, or the value to predict. */
typedef double loss_function(const struct kernels *kernels, float *outputs, const float *targets, size_t rows,
                             size_t width, float scale);

struct loss {
    loss_function *apply;
    float curvature; /* A typical second derivative, for scaling L-BFGS's first guess. */
};

extern const struct loss loss_cross_entropy, loss_squared_hinge, loss_half_squared_error;
