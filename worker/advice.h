/* Tells the user, in an Event, when a run could be much faster. */
#pragma once

#include "worker/meter.h"

/* True if it said something. */
bool advise_on_slow_sync(const struct job *job, const struct meter *meter);
