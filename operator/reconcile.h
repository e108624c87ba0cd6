/* Observes a run, lets the lifecycle decide, stores the status, and only then acts on it. */
#pragma once

#include "operator/controller.h"

/* Takes the next step without waiting for it. May forget `tracked`. */
void reconcile(struct controller *controller, struct tracked *tracked);
