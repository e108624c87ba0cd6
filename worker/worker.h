/* A worker's whole life: it reads its environment, joins the gang, loads the data and trains. */
#pragma once

#include "collective/collective.h"
#include "run/exit_record.h"

/* Shared with whoever handles signals. */
struct worker_control {
    struct collective_signals signals;
    atomic_bool
        training; /* Before this is set there is nothing to keep, and a reader may not notice a cancel. */
};

/* Fills in all of `record`. */
void worker_run(struct worker_control *control, struct exit_record *record);
