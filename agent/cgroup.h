/* The counters of another container's cgroup, v1 or v2, read through the mounts of one of its processes. */
#pragma once

#include "agent/proc.h"

struct cgroup {
    int version;
    char *cpu_folder, *memory_folder;
};

/* False, with nothing to close, unless `worker` is in a readable cgroup that `outsider` is not in. Without
 * that check, a host's mount would pass the whole node off as the worker. */
bool cgroup_open(struct cgroup *cgroup, const char *proc, pid_t worker, pid_t outsider);
void cgroup_close(struct cgroup *cgroup);

/* Memory is the working set, as in `kubectl top`: all that is charged, less the inactive file cache. */
struct usage cgroup_read(const struct cgroup *cgroup);
