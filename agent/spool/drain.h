/* Delivers what a run's agents have left behind. Safe beside another drain, and beside an agent that lives.
 */
#pragma once

#include <stdint.h>

#include "base/error.h"

/* Delivers the spools of every attempt and rank under `run_folder`, with the run's own login. Tries at least
 * once, and again until `timeout_ms` is over; a call to Postgres that has begun gets its own 10 s. LS_OK if
 * nothing is left, or there is no such folder. LS_INVALID, without waiting, if all that is left has a newer
 * format. *left_bytes is 0 only with LS_OK. */
LS_MUST_USE ls_status drain_run(const char *run_folder, const char *database_url, int64_t timeout_ms,
                                int64_t *left_bytes, struct ls_error *err);
