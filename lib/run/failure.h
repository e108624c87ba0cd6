/* Why an attempt broke: the first cause, not the peers that then gave up. */
#pragma once

#include "run/lifecycle.h"

/* In rising order of how much each explains. */
enum failure_kind { FAILURE_NONE, FAILURE_PEER, FAILURE_CRASH, FAILURE_INPUT, FAILURE_DISRUPTION };

struct failure {
    enum failure_kind kind;
    int64_t time_ms;
    char reason[RUN_REASON_SIZE], message[RUN_MESSAGE_SIZE];
};

/* `ranks` has a worker, or NULL, for each rank of the present attempt. */
void failure_find(const struct run_spec *spec, const struct run_status *status,
                  const struct worker_view *const *ranks, struct failure *first);

/* Whether it has ended with its work done. */
bool worker_is_done(const struct worker_view *worker);
