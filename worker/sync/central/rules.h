/* What an owner does with a push: the two functions for mirror_config.apply.
 *
 * A replica moves as if all workers made the progress that it does, and the centre takes 1 / workers of that
 * from each. If each added a whole step of its own, all would correct the same error, and the centre would
 * swing. */
#pragma once

#include "worker/optimizer/optimizer.h"
#include "worker/sync/central/mirror.h"

/* Their context. It does not change, so any thread may use it. */
struct central_rule {
    struct optimizer optimizer;
    int workers;
};

/* ASGD: the push is the change of the replica. */
void rule_add_change(void *context, const struct mirror_push *push);

/* Downpour: the push is a sum of the mean gradients of shares, and after it, for a dense block and if
 * stretch_needs_spread, the sum of their squares. A row's weight is the number of those shares, or if it is
 * exchanged by touch, the number that its penalties are due for. */
void rule_descend(void *context, const struct mirror_push *push);
