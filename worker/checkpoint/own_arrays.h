/* What each rank keeps for itself beside a checkpoint, in step-000123-rank-2.own: a header, the trainer's own
 * arrays as float32, and a seal. All ranks make these calls together. A trainer without such arrays has no
 * files.
 */
#pragma once

#include "worker/checkpoint/resume.h"
#include "worker/train/trainer.h"

/* `path` is the checkpoint's. On return the files are durable, or an Event has said that one is not: the
 * checkpoint is of use without them. */
LS_MUST_USE ls_status own_arrays_save(const struct job *job, struct trainer *trainer,
                                      struct reporter *reporter, const char *path, struct ls_error *err);

/* Fills the arrays of every rank, or of none. */
LS_MUST_USE ls_status own_arrays_restore(const struct job *job, struct trainer *trainer,
                                         struct reporter *reporter, const struct resume_point *point,
                                         bool *restored, struct ls_error *err);
