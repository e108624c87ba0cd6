#include "worker/graph/train/rates.h"

#include <math.h>

#include "worker/optimizer/optimizer.h"

/* Adagrad's steps shrink with the root of the epochs in its sums. Sums that start anew would move a trained
 * model as far as a random one, so the rate makes up for the epochs that they lack. */
static double make_up_for_sums(const struct graph_rates *rates, int64_t step)
{
    double epochs = (double)(step + 1) / (double)rates->steps_per_epoch;
    return sqrt(epochs / (epochs + rates->forgotten_epochs));
}

double graph_rates_factor(const struct graph_rates *rates, int64_t step)
{
    struct spec_optimizer unit = *rates->settings;
    unit.learning_rate = 1;
    const struct optimizer schedule = { .settings = &unit,
                                        .steps_per_epoch = rates->steps_per_epoch,
                                        .total_steps = rates->total_steps };
    return optimizer_rate(&schedule, step) * make_up_for_sums(rates, step);
}
