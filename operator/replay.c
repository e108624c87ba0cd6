#include "operator/replay.h"

#include <stdio.h>

bool replay_event(const struct run_status *status, struct run_event *event)
{
    const char *reason = status->reason;
    /* These only describe a wait. */
    if (status->recorded || !*reason || text_equal(reason, "Starting") || text_equal(reason, "Suspending"))
        return false;
    bool starting = status->phase == PHASE_PENDING || status->phase == PHASE_RESTARTING;
    bool resized = starting && text_equal(reason, "Resized");
    bool restarted = starting && text_equal(reason, status->last_failure.reason);
    bool planned = resized || text_equal(reason, "Resumed") || text_equal(reason, "Queued");
    *event = (struct run_event){ .warning = status->phase == PHASE_FAILED || (starting && !planned) };
    /* What ends an attempt is told under that attempt's number. */
    int attempt = restarted ? status->last_failure.attempt : status->attempt - resized;
    snprintf(event->key, sizeof event->key, "%d-%s", attempt, reason);
    TEXT_COPY(event->reason, reason);
    TEXT_COPY(event->message, status->message);
    return true;
}

bool replay_failure(const struct run_status *status, struct run_event *event)
{
    if (status->recorded || !*status->last_failure.reason || status->last_failure.attempt == status->attempt)
        return false;
    *event = (struct run_event){ .warning = true };
    snprintf(event->key, sizeof event->key, "%d-%s", status->last_failure.attempt,
             status->last_failure.reason);
    TEXT_COPY(event->reason, status->last_failure.reason);
    TEXT_COPY(event->message, status->last_failure.message);
    return true;
}
