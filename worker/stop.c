#include "worker/stop.h"

#include "base/clock.h"

enum { LOOK_EVERY_MS = 50, PATIENCE_MS = 1500, PATIENCE_STEPS = 4 };

void stop_and_watch(struct stop_control *control)
{
    atomic_store(&control->requested, true);
    for (int64_t waited_ms = 0;
         waited_ms < PATIENCE_MS + PATIENCE_STEPS * atomic_load(&control->longest_step_ms);) {
        clock_sleep_ms(LOOK_EVERY_MS);
        bool waiting = atomic_load(&control->signals.awaited_rank) >= 0 && !atomic_load(&control->saving);
        waited_ms = waiting ? waited_ms + LOOK_EVERY_MS : 0;
    }
    atomic_store(&control->signals.cancelled, true);
}
