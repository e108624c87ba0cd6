/* Starts the pod that delivers what a run's agents left on its claim. Safe to repeat. */
#pragma once

#include "operator/pass.h"

/* For a run at rest with leftovers. The pod is made only once Postgres has answered. */
void drain_advance(struct pass *pass);
