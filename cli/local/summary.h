/* What `lockstep run` prints on stdout at the end. */
#pragma once

#include "run/run.h"

/* Returns the command's own outcome: an error unless the run succeeded or is suspended. */
LS_MUST_USE ls_status summary_print(const struct run *run, bool as_json, struct ls_error *err);
