/* The rows of the table that a selection needs, side by side, with a network that runs over them. Its values
 * are pulled, and its gradient is pushed, as they lie. */
#pragma once

#include "worker/sync/sharded/selection.h"

struct working_set {
    const struct placement *placement;
    struct model model;
    struct network *network;
    float *values, *gradient; /* [keys, width] */
    size_t values_capacity, gradient_capacity;
};

/* It must not move afterwards. Free it after a failure too. */
LS_MUST_USE ls_status working_set_init(struct working_set *set, const struct job *job,
                                       const struct placement *placement, struct ls_error *err);
void working_set_free(struct working_set *set); /* Accepts a zeroed one. */

/* Makes room for a selection's keys, whose values the caller then sets. */
LS_MUST_USE ls_status working_set_fit(struct working_set *set, const struct selection *selection,
                                      struct ls_error *err);
/* Gives the network some of the selection's rows. */
void working_set_load(struct working_set *set, const struct selection *selection, size_t first, size_t count);
/* Sets the gradient of scale * the rows' summed loss, and returns that sum. There must be rows. */
double working_set_differentiate(struct working_set *set, const struct selection *selection, float scale,
                                 const struct job *job);
