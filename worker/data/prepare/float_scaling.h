/* The encoder's commonest case in one vector pass: stored floats with no gap and no logarithm. Each function
 * returns false if it met a value that needs the general path, and then `out` holds nothing of use. */
#pragma once

#include "worker/data/prepare/plan.h"

/* Every value by the one scaling. */
bool float_scaling_column(const float *values, size_t count, const struct plan_scaling *scaling, float *out);

/* Element i of each of `rows` lists by means[i] and factors[i]. The lists of `out` are `stride` apart. */
bool float_scaling_lists(const float *values, size_t rows, size_t width, const double *means,
                         const double *factors, float *out, size_t stride);
