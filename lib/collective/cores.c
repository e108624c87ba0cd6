#include "collective/cores.h"

#include "base/clock.h"
#include "base/cpu.h"

enum { MOVE_EVERY_MS = 10 };

/* Waking from a sleep costs tens of microseconds, which a wait longer than this hardly notices. */
static const double free_spin_seconds = 500e-6;
/* Under a quota, spinning is paid for with time to compute. */
static const double rationed_spin_seconds = 20e-6;

double cores_spin_seconds(int ranks)
{
    return cpu_quota("") >= ranks ? free_spin_seconds : rationed_spin_seconds;
}

bool cores_leave(const cpu_set_t *taken, int64_t *next_move_ms)
{
    int64_t now_ms = clock_monotonic_ms();
    cpu_set_t allowed, unused;
    if (now_ms < *next_move_ms)
        return false;
    *next_move_ms = now_ms + MOVE_EVERY_MS;
    if (sched_getaffinity(0, sizeof allowed, &allowed) != 0)
        return false;
    CPU_AND(&unused, &allowed, taken);
    CPU_XOR(&unused, &allowed, &unused);
    if (sched_setaffinity(0, sizeof unused, &unused) != 0)
        return false;
    sched_setaffinity(0, sizeof allowed, &allowed);
    return true;
}
