/* A run's checkpoint: PyTorch-BigGraph's files, the entities' names, and a file of the trainer's numbers. */
#pragma once

#include "worker/graph/train/parameters.h"

/* Fills the empty `folder` from published parameters. The vectors are hard links where the volume has those.
 */
LS_MUST_USE ls_status graph_checkpoint_write(const struct graph_parameters *parameters, const cJSON *numbers,
                                             const char *folder, struct ls_error *err);

/* The caller deletes *numbers. */
LS_MUST_USE ls_status graph_checkpoint_read_numbers(const char *folder, cJSON **numbers,
                                                    struct ls_error *err);
