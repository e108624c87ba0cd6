#include "collective/watch.h"

#include "base/clock.h"

ls_status watch_check(struct watch *watch, int awaited, int64_t began_ms)
{
    if (watch->signals) {
        if (atomic_load(&watch->signals->cancelled))
            return watch_adopt(watch, (struct standing){ STANDING_LEFT, watch->rank });
        atomic_store(&watch->signals->awaited_rank, awaited);
    }
    if (clock_monotonic_ms() - began_ms > watch->timeout_ms)
        return watch_adopt(watch, (struct standing){ STANDING_SUSPECTS, awaited });
    return LS_OK;
}

void watch_rest(struct watch *watch)
{
    if (watch->signals)
        atomic_store(&watch->signals->awaited_rank, -1);
}

ls_status watch_adopt(struct watch *watch, struct standing standing)
{
    watch->verdict = standing;
    return LS_PEER;
}
