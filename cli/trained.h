/* The model that evaluate, predict and export are given. */
#pragma once

#include "worker/checkpoint/checkpoint.h"

/* `reference` is a checkpoint's path or a run. Free the checkpoint after a failure too. */
LS_MUST_USE ls_status trained_load(const char *reference, struct checkpoint *checkpoint,
                                   struct ls_error *err);
