/* A status is stored before its events are announced, so an operator that dies in between, or never hears
 * that its write went through, leaves them untold. The status has enough to tell them again. */
#pragma once

#include "run/lifecycle.h"

/* The event that came with this status, under its own key. False if none did, or it is known to be stored. */
bool replay_event(const struct run_status *status, struct run_event *event);
/* The same for the failure that ended an earlier attempt, which may have been waiting for Postgres. */
bool replay_failure(const struct run_status *status, struct run_event *event);
