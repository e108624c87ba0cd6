/* How workers combine their gradients. A strategy owns the parameters, the gradient and the optimizer's
 * state. */
#pragma once

#include "worker/job.h"
#include "worker/optimizer/optimizer.h"
#include "worker/train/order.h"
#include "worker/train/trainer.h"

/* Numbers that are summed over the ranks along with the gradient, at no cost in round trips. */
enum tally { TALLY_LOSS, TALLY_VOTES, TALLY_COUNT = TALLY_VOTES + VOTE_COUNT };

/* A step's rows, over all ranks. */
struct batch {
    int64_t step;
    struct order order;
    size_t first, rows;          /* Places in the order. */
    const struct dataset *share; /* If the rows are streamed, this rank's, and `order` does not apply. */
};

struct strategy {
    const struct strategy_ops *ops;
    const float *parameters;  /* Whole, and the same on every rank, between steps. */
    struct gradient gradient; /* Set by `begin`. */
    double update_seconds;    /* How much of the last `finish` was arithmetic, and not exchange. */
};

/* A step is begin, the backward pass with layer_done after each layer, and finish. */
struct strategy_ops {
    /* `job` and `optimizer` must outlive the strategy. The optimizer is prepared before each step. */
    ls_status (*open)(const struct job *job, const struct optimizer *optimizer, struct strategy **out,
                      struct ls_error *err);
    /* With `idle`, this rank has no rows and its gradient is zero. */
    ls_status (*begin)(struct strategy *strategy, const struct batch *batch, bool idle, struct ls_error *err);
    /* That layer's gradient is complete. May be NULL, and need not be called. */
    void (*layer_done)(struct strategy *strategy, size_t layer);
    /* Applies the optimizer to the summed gradient, and sums `tallies` in place. */
    ls_status (*finish)(struct strategy *strategy, float tallies[TALLY_COUNT], struct ls_error *err);
    void (*list_state)(struct strategy *strategy, struct trainer_state *state);
    void (*close)(struct strategy *strategy);
};

extern const struct strategy_ops strategy_allreduce, strategy_keyed;

/* Whether a batch uses so few of the model's features that strategy_keyed is the one to use. It changes
 * results, so it depends on nothing but the data and the spec. */
bool keyed_suits(const struct job *job);
