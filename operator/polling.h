/* Asks the agents of running workers how far they are. Nothing waits for an answer. */
#pragma once

#include "operator/pass.h"

/* Sends the requests that are due, and has the run looked at again for the next ones. */
void polling_advance(struct pass *pass);

/* The pod's progress, or NULL if there is none or it is too old to judge a stall by. */
const struct run_progress *polling_progress(const struct pod_state *pod);
