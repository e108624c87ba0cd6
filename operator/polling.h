/* Asks the agents of running workers how far they are. Nothing waits for an answer. */
#pragma once

#include "operator/pass.h"

/* Sends the requests that are due, and has the run looked at again for the next ones. */
void polling_advance(struct pass *pass);
