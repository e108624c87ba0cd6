/* Why an attempt broke: the first cause, not the peers that then gave up. */
#pragma once

#include "run/lifecycle.h"

/* In rising order of how much each explains. */
enum failure_kind {
    FAILURE_NONE,
    FAILURE_PEER,
    FAILURE_STOPPED, /* A built-in trainer's ranks all stop when one is told to. */
    FAILURE_EXIT,    /* A trainer's own error, which a peer's death may have caused. */
    FAILURE_CRASH,
    FAILURE_INPUT,
    FAILURE_DISRUPTION,
};

struct failure {
    enum failure_kind kind;
    bool counts; /* Against maxRestarts. */
    int64_t time_ms;
    char reason[RUN_REASON_SIZE], message[RUN_MESSAGE_SIZE];
};

#define REASON_STALLED "Stalled"

/* `ranks` has a worker, or NULL, for each of status->workers. */
void failure_find(const struct run_spec *spec, const struct run_status *status,
                  const struct worker_view *const *ranks, struct failure *first);

/* Finds a gang in which nobody gets anything done, and names the rank that holds it up. */
void failure_find_stall(const struct run_spec *spec, const struct run_status *status,
                        const struct worker_view *const *ranks, struct failure *stall);

/* Whether it has ended with its work done. */
bool worker_is_done(const struct run_spec *spec, const struct worker_view *worker);
