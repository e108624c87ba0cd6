#include "worker/stop.h"

#include "base/clock.h"
#include "base/text.h"

enum { LOOK_EVERY_MS = 50, PATIENCE_MS = 1500, PATIENCE_GAPS = 4 };

/* A peer may be behind by a part of all the time since the last meeting, however short the steps are. The
 * limit keeps the patience within a pod's default grace period. */
enum { MOST_APART_MS = 5000 };

void stop_note_step(struct stop_control *control, double step_seconds, double apart_seconds)
{
    long long gap_ms = (long long)LS_MAX(1000 * step_seconds, LS_MIN(1000 * apart_seconds, MOST_APART_MS));
    if (gap_ms > atomic_load(&control->longest_gap_ms))
        atomic_store(&control->longest_gap_ms, gap_ms);
}

void stop_and_watch(struct stop_control *control)
{
    atomic_store(&control->requested, true);
    for (int64_t waited_ms = 0;
         waited_ms < PATIENCE_MS + PATIENCE_GAPS * atomic_load(&control->longest_gap_ms);) {
        clock_sleep_ms(LOOK_EVERY_MS);
        bool waiting = atomic_load(&control->signals.awaited_rank) >= 0 && !atomic_load(&control->saving);
        waited_ms = waiting ? waited_ms + LOOK_EVERY_MS : 0;
    }
    atomic_store(&control->signals.cancelled, true);
}
