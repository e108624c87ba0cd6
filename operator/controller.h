/* The operator's loop. One thread watches, decides and calls the API server, and never blocks. */
#pragma once

#include <signal.h>

#include "operator/cache.h"
#include "operator/kube/client.h"
#include "operator/recorder.h"
#include "operator/settings.h"

struct controller {
    const struct settings *settings;
    const struct credentials *credentials;
    struct kube *kube;
    struct recorder *recorder;
    struct cache cache;
    int polls, log_reads;     /* In flight, of all runs. */
    int64_t leading_since_ms; /* Wall clock. */
};

/* Stands by until it leads. Returns within three seconds of *stop being set, plus the recorder's time, or
 * fails once the lead is lost. */
LS_MUST_USE ls_status controller_run(const struct settings *settings, struct credentials *credentials,
                                     const volatile sig_atomic_t *stop, struct ls_error *err);
