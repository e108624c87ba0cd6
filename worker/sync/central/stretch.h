/* The spec's optimizer is set for steps of a whole batch, while an asynchronous update stands for one share
 * or for many. These adjust a prepared optimizer, so that its settings mean the same at any worker count and
 * any delay.  */
#pragma once

#include "worker/optimizer/optimizer.h"

/* For a replica's step with the mean gradient of one share. */
void stretch_for_replica(struct optimizer *optimizer, int workers);
/* After that, if the step only forecasts what an optimizer at the centre will do. */
void stretch_for_forecast(struct optimizer *optimizer);

/* For one update of the centre in place of `shares` steps of a replica, each of which counts 1 / workers.
 * Returns what to multiply their mean gradient by. */
float stretch_for_centre(struct optimizer *optimizer, double shares, int workers);

/* Whether the centre's optimizer must be told how far the shares' gradients spread around their mean. */
bool stretch_needs_spread(const struct optimizer *optimizer);
/* Does that, before the stretched update, from the sum of the gradients' squares. */
void stretch_add_spread(const struct optimizer *optimizer, const struct update *update, const float *squares,
                        float shares, int workers);
