/* Takes a run's pods away, with their output kept first. All of it is safe to repeat. */
#pragma once

#include "operator/pass.h"

/* Deletes the pods that the status has no more use for, or `all` the workers', and forces out those that
 * outstay their grace. With `keep_logs` it returns false while some output has yet to be read. */
bool removal_advance(struct pass *pass, bool all, bool keep_logs);
