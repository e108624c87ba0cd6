#include "base/cpu.h"

#include <math.h>
#include <sched.h>

#include "base/cgroup.h"

static double folder_quota(const char *folder)
{
    double limit[2], period[2];
    cgroup_read_limit(folder, "cpu.max", limit);
    if (limit[0] > 0 && limit[1] > 0)
        return limit[0] / limit[1];
    cgroup_read_limit(folder, "cpu.cfs_quota_us", limit);
    cgroup_read_limit(folder, "cpu.cfs_period_us", period);
    return limit[0] > 0 && period[0] > 0 ? limit[0] / period[0] : INFINITY;
}

double cpu_quota(const char *root)
{
    return cgroup_least(root, "cpu", folder_quota);
}

double cpu_allowance(void)
{
    cpu_set_t allowed;
    int cores = sched_getaffinity(0, sizeof allowed, &allowed) == 0 ? CPU_COUNT(&allowed) : 1;
    return fmin(cores, cpu_quota(""));
}
