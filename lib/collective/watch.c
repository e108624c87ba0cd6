#include "collective/watch.h"

#include "base/clock.h"
#include "base/cpu.h"

/* Waking from a sleep costs tens of microseconds, which a wait longer than this hardly notices. */
static const double free_spin_seconds = 500e-6;
/* Under a quota, spinning is paid for with time to compute. */
static const double rationed_spin_seconds = 20e-6;

double watch_spin_seconds(int ranks)
{
    return cpu_quota("") >= ranks ? free_spin_seconds : rationed_spin_seconds;
}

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
