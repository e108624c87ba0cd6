/* What only the owner knows of where a worker ran. Agents report the rest themselves. */
#pragma once

#include "store/store.h"

/* Adds a row to the view `provenance`, or replaces its value. LS_INVALID if the run is not stored. */
LS_MUST_USE ls_status store_put_provenance(struct store *store, const char *run_uid, int attempt, int rank,
                                           const char *name, const char *value, struct ls_error *err);
