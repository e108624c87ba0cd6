/* The operator's loop. One thread watches, decides and calls the API server, and never blocks. */
#pragma once

#include <signal.h>

#include "operator/cache.h"
#include "operator/kube/client.h"
#include "operator/recorder.h"
#include "operator/settings.h"

struct controller {
    const struct settings *settings;
    struct kube *kube;
    struct recorder *recorder;
    struct cache cache;
    int polls; /* In flight, of all runs. */
};

/* Returns within a second of *stop being set, plus the recorder's time. */
void controller_run(const struct settings *settings, struct credentials *credentials,
                    const volatile sig_atomic_t *stop);
