/* The counters of another container's cgroup, v1 or v2, read through the mounts of one of its processes. */
#pragma once

#include "agent/proc.h"
#include "store/records.h"

enum cgroup_controller { CGROUP_CPU_USE, CGROUP_CPU_LIMIT, CGROUP_MEMORY, CGROUP_DISK, CGROUP_CONTROLLERS };

struct cgroup {
    int version; /* 0 when closed. */
    /* Open folders, or -1. They can still be read once the process is gone, until the group is removed. */
    int folders[CGROUP_CONTROLLERS];
};

/* False, with nothing to close, unless `worker` is in a readable cgroup that `outsider` is not in. Without
 * that check, a host's mount would pass the whole node off as the worker. */
bool cgroup_open(struct cgroup *cgroup, const char *proc, pid_t worker, pid_t outsider);
void cgroup_close(struct cgroup *cgroup);

/* Memory is the working set, as in `kubectl top`: all that is charged, less the inactive file cache. */
struct store_sample cgroup_read(const struct cgroup *cgroup);
