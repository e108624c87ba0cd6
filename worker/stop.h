/* How a worker is told to stop. Shared between whoever handles signals and the driver. */
#pragma once

#include "collective/collective.h"

struct stop_control {
    struct collective_signals signals;
    atomic_bool requested; /* The gang then agrees on a step, saves it, and leaves. */
    atomic_bool training;  /* Before this is set there is nothing to save, and nobody looks at `requested`. */
    atomic_bool saving;    /* Rank 0 may keep the others waiting for a whole write. */
    atomic_llong longest_gap_ms; /* A peer that is much later than this is taken for dead. */
};

/* After each step: how long it took, and how long it is since the ranks were last together before it. */
void stop_note_step(struct stop_control *control, double step_seconds, double apart_seconds);

/* Requests the stop, and returns only after it has cancelled a wait for a peer that is not coming. */
void stop_and_watch(struct stop_control *control);
