/* The minibatch optimizers and their schedules. A strategy owns the state and applies them to ranges. */
#pragma once

#include "run/spec.h"
#include "worker/math/kernels.h"

enum { OPTIMIZER_MOST_STATES = 2 };

struct optimizer {
    update_kernel *update;
    size_t state_count; /* Arrays of state, each with one value for a parameter, that start at zero. */
    const char *state_names[OPTIMIZER_MOST_STATES]; /* In checkpoints. */
    struct update_rule for_weights, for_biases;
    const struct spec_optimizer *settings;
    const struct spec_model *penalties;
    int64_t steps_per_epoch, total_steps;
};

/* `spec` must outlive it. */
LS_MUST_USE ls_status optimizer_init(struct optimizer *optimizer, const struct run_spec *spec,
                                     int64_t steps_per_epoch, int64_t total_steps, struct ls_error *err);

/* Steps count from 0. */
double optimizer_rate(const struct optimizer *optimizer, int64_t step);
/* Sets the two rules for `step`. */
void optimizer_prepare(struct optimizer *optimizer, int64_t step);
