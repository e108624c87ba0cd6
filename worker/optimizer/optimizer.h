/* The minibatch optimizers and their schedules. A strategy owns the state and applies them to ranges. */
#pragma once

#include "run/spec.h"
#include "worker/model/model.h"

enum { OPTIMIZER_MOST_STATES = 2 };

struct optimizer {
    update_kernel *update;
    size_t state_count; /* Arrays of state, each with one value for a parameter, that start at zero. */
    const char *state_names[OPTIMIZER_MOST_STATES]; /* In checkpoints. */
    struct update_rule for_weights, for_biases;
    const struct spec_optimizer *settings;
    const struct spec_model *penalties;
    const struct model *model;
    int64_t steps_per_epoch, total_steps;
};

/* `spec` and `model` must outlive it. */
LS_MUST_USE ls_status optimizer_init(struct optimizer *optimizer, const struct run_spec *spec,
                                     const struct model *model, int64_t steps_per_epoch, int64_t total_steps,
                                     struct ls_error *err);

/* Steps count from 0. */
double optimizer_rate(const struct optimizer *optimizer, int64_t step);
/* Sets the two rules for `step`. */
void optimizer_prepare(struct optimizer *optimizer, int64_t step);

/* Some of the model's parameters, wherever they are kept. Each pointer is to the first of them. */
struct update {
    size_t begin, count; /* Their place in the model's layout. They may run from weights into biases. */
    float *values;
    const float *gradient;
    float *states[OPTIMIZER_MOST_STATES]; /* Those that the optimizer lacks are not touched. */
    /* For weights that are updated only when their feature turns up: the steps that this update's penalties
     * stand for (see sync/rarity.h). 0 means that they are updated at every step. */
    float rarity;
};

/* The same range of whole arrays that are laid out as the parameters are. States may be NULL. */
static inline struct update update_within(float *parameters, float *const states[OPTIMIZER_MOST_STATES],
                                          size_t begin, size_t count, const float *gradient)
{
    struct update update = { .begin = begin, .count = count, .gradient = gradient };
    update.values = parameters + begin;
    for (size_t i = 0; i < OPTIMIZER_MOST_STATES; i++)
        update.states[i] = states[i] ? states[i] + begin : NULL;
    return update;
}

/* Takes the prepared step, with the penalties and the projection. */
void optimizer_apply(const struct optimizer *optimizer, const struct update *update);

/* Moves parameters [begin, begin + count), which are at `values`, to the nearest that the model allows. Sums
 * of deltas need it; means of allowed parameters do not. It costs nothing for a model without bounds. */
void optimizer_project(const struct optimizer *optimizer, size_t begin, size_t count, float *values);
