/* A hash of the rows that a split gave, in their order. It does not depend on paths, on compression, or on
 * how many workers share the work. */
#pragma once

#include "worker/job.h"

/* All ranks call it together, and each hashes a share. */
LS_MUST_USE ls_status fingerprint_take(const struct job *job, const struct dataset *data,
                                       char out[FINGERPRINT_SIZE], struct ls_error *err);
