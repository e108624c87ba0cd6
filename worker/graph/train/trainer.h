/* Trains a graph. A step is one batch of edges; the workers are apart until the driver's horizon, or until
 * one of them votes to save or to stop. */
#pragma once

#include "worker/graph/train/parameters.h"

/* All ranks call it together. `numbers` are those that save_numbers gave for the resume point, or NULL. Close
 * *out after a failure too. Of the trainer's operations, it has step, add_figures, save_numbers and close. */
LS_MUST_USE ls_status graph_trainer_open(const struct steward_setup *setup, const cJSON *numbers,
                                         struct trainer **out, struct ls_error *err);

struct graph_parameters *graph_trainer_parameters(struct trainer *trainer);
/* An edge's mean loss over the batches since the last evaluation was due, as they were trained. */
double graph_trainer_recent_loss(const struct trainer *trainer);
