/* Serves /healthz, /readyz and /metrics on a thread of its own, from what the loop last told it. */
#pragma once

#include "operator/kube/client.h"
#include "run/status.h"

struct monitor;

struct vitals {
    const char *unready; /* Why it is not ready, as a literal; or NULL. */
    bool leader;
    size_t runs[PHASE_COUNT], pods;
    size_t runs_due, database_backlog;
    uint64_t reconciles, restarts;
    double reconcile_seconds;
    struct kube_counts api;
};

/* `address` is numeric, or NULL for all. */
LS_MUST_USE ls_status monitor_start(const char *address, int port, struct monitor **out,
                                    struct ls_error *err);
/* Accepts NULL. */
void monitor_stop(struct monitor *monitor);

/* Copies `vitals`. /healthz fails when this has not been called for a minute. */
void monitor_update(struct monitor *monitor, const struct vitals *vitals);
