/* How workers combine their gradients. A strategy owns the parameters, the gradient and the optimizer's
 * state. */
#pragma once

#include "worker/job.h"
#include "worker/optimizer/optimizer.h"

/* Numbers that are summed over the ranks along with the gradient, at no cost in round trips. */
enum tally { TALLY_LOSS, TALLY_COUNT };

struct strategy {
    const struct strategy_ops *ops;
    const float *parameters; /* Whole, and the same on every rank, between steps. */
    float *gradient;         /* The trainer sets all of it before each update. */
};

struct strategy_ops {
    const char *name;
    /* `job` and `optimizer` must outlive the strategy. */
    ls_status (*open)(const struct job *job, const struct optimizer *optimizer, struct strategy **out,
                      struct ls_error *err);
    /* Applies the prepared optimizer to the summed gradient, and sums `tallies` in place. */
    ls_status (*update)(struct strategy *strategy, float tallies[TALLY_COUNT], struct ls_error *err);
    void (*close)(struct strategy *strategy);
};

extern const struct strategy_ops strategy_allreduce;
