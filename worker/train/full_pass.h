/* Sums over all training rows, for the trainers that use every row in each step. */
#pragma once

#include "worker/train/trainer.h"

struct full_pass {
    const struct job *job;
    struct collective_buffer *gradient; /* This rank's part of the sum, laid out as the parameters are. */
    double *totals;
    /* A linear model with biases sees dense rows less these means; otherwise NULL. Without that, a column
     * such as a year or a latitude looks so like the bias that float32 cannot tell them apart. */
    float *means;
    float *shifted;        /* Room for parameters, when there are means. */
    size_t rows_per_round; /* Rows are summed in float32 for this many, and the rounds in double. */
};

LS_MUST_USE ls_status full_pass_init(struct full_pass *pass, const struct job *job, struct ls_error *err);
void full_pass_free(struct full_pass *pass);

/* Sets pass->gradient to this rank's part of the mean loss's gradient, and *loss to its part of the mean
 * loss. */
LS_MUST_USE ls_status full_pass_gradient(struct full_pass *pass, const float *parameters, double *loss,
                                         struct step_outcome *outcome, struct ls_error *err);

/* The same model for centred rows, or for rows as they are stored. It may be `parameters` itself. */
enum shift { TO_STORED = -1, TO_CENTRED = 1 };
const float *full_pass_shift(struct full_pass *pass, const float *parameters, enum shift shift);

/* For a model of one layer, sets pass->gradient to this rank's part of each parameter's mean squared input.
 */
LS_MUST_USE ls_status full_pass_input_squares(struct full_pass *pass, struct ls_error *err);
