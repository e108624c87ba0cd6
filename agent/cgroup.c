#include "agent/cgroup.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/memory.h"

static bool lists_process(const char *pids, pid_t pid)
{
    for (char *end; pids; pids = end) {
        long listed = strtol(pids, &end, 10);
        if (end == pids || listed == pid)
            return end != pids;
    }
    return false;
}

/* From lines such as "4:cpu,cpuacct:/path". v2's controller is "". The caller frees the result. */
static char *group_path(const char *proc, pid_t pid, const char *controller)
{
    char *groups = proc_read("%s/%d/cgroup", proc, pid), *path = NULL;
    for (char *rest = groups, *line; !path && (line = strsep(&rest, "\n"));) {
        strsep(&line, ":");
        char *controllers = strsep(&line, ":");
        for (const char *name; line && !path && (name = strsep(&controllers, ","));)
            if (text_equal(name, controller))
                path = memory_string(line);
    }
    free(groups);
    return path;
}

/* A container's mount is usually its own group. A privileged one sees the node's, with its group inside. */
static int open_folder(const char *proc, pid_t worker, pid_t outsider, const char *controller)
{
    char *path = group_path(proc, worker, controller);
    const char *candidates[] = { "", path };
    int found = -1;
    for (size_t i = 0; i < LS_COUNT(candidates) && candidates[i] && found < 0; i++) {
        char *folder = text_format("%s/%d/root/sys/fs/cgroup/%s%s", proc, worker, controller, candidates[i]);
        char *members = proc_read("%s/cgroup.procs", folder);
        if (lists_process(members, worker) && !lists_process(members, outsider))
            found = open(folder, O_PATH | O_DIRECTORY | O_CLOEXEC);
        free(folder);
        free(members);
    }
    free(path);
    return found;
}

bool cgroup_open(struct cgroup *cgroup, const char *proc, pid_t worker, pid_t outsider)
{
    static const char *const v1_names[CGROUP_CONTROLLERS] = { "cpuacct", "cpu", "memory", "blkio" };
    for (int version = 2; version >= 1; version--) {
        cgroup->version = version;
        for (int i = 0; i < CGROUP_CONTROLLERS; i++)
            cgroup->folders[i] = open_folder(proc, worker, outsider, version == 2 ? "" : v1_names[i]);
        struct store_sample reading = cgroup_read(cgroup);
        if (reading.cpu_seconds >= 0 && reading.memory_bytes >= 0)
            return true;
        cgroup_close(cgroup);
    }
    return false;
}

void cgroup_close(struct cgroup *cgroup)
{
    for (int i = 0; cgroup->version && i < CGROUP_CONTROLLERS; i++)
        if (cgroup->folders[i] >= 0)
            close(cgroup->folders[i]);
    *cgroup = (struct cgroup){ 0 };
}

static int64_t read_counter(int folder, const char *file, const char *key)
{
    char *content = proc_read_at(folder, file);
    int64_t number = proc_number(content, key);
    free(content);
    return number;
}

static double divide(int64_t count, int64_t unit)
{
    return count < 0 || unit <= 0 ? -1 : (double)count / (double)unit;
}

static int64_t working_set(int64_t charged_bytes, int64_t inactive_bytes)
{
    return charged_bytes < 0 || inactive_bytes < 0 ? -1 : LS_MAX(charged_bytes - inactive_bytes, 0);
}

/* Each file has a line for each device. */
static void read_disk(int folder, const char *file, const char *read_key, const char *written_key,
                      struct store_sample *reading)
{
    char *content = proc_read_at(folder, file);
    reading->disk_read_bytes = proc_sum(content, read_key);
    reading->disk_written_bytes = proc_sum(content, written_key);
    free(content);
}

static void read_v1(const int *folders, struct store_sample *reading)
{
    static const int64_t unlimited_bytes = INT64_C(1) << 62; /* v1 writes the largest multiple of a page. */
    int cpu = folders[CGROUP_CPU_LIMIT], memory = folders[CGROUP_MEMORY];
    reading->cpu_seconds = divide(read_counter(folders[CGROUP_CPU_USE], "cpuacct.usage", ""), 1000000000);
    reading->throttled_seconds = divide(read_counter(cpu, "cpu.stat", "throttled_time "), 1000000000);
    reading->cpu_limit_cores =
        divide(read_counter(cpu, "cpu.cfs_quota_us", ""), read_counter(cpu, "cpu.cfs_period_us", ""));
    reading->memory_bytes = working_set(read_counter(memory, "memory.usage_in_bytes", ""),
                                        read_counter(memory, "memory.stat", "total_inactive_file "));
    reading->memory_peak_bytes = read_counter(memory, "memory.max_usage_in_bytes", "");
    int64_t limit_bytes = read_counter(memory, "memory.limit_in_bytes", "");
    reading->memory_limit_bytes = limit_bytes < unlimited_bytes ? limit_bytes : -1;
    reading->oom_kills = read_counter(memory, "memory.oom_control", "oom_kill ");
    read_disk(folders[CGROUP_DISK], "blkio.throttle.io_service_bytes", " Read ", " Write ", reading);
}

static void read_v2(int folder, struct store_sample *reading)
{
    char *cpu = proc_read_at(folder, "cpu.stat"), *quota = proc_read_at(folder, "cpu.max");
    reading->cpu_seconds = divide(proc_number(cpu, "usage_usec "), 1000000);
    reading->throttled_seconds = divide(proc_number(cpu, "throttled_usec "), 1000000);
    reading->cpu_limit_cores = divide(proc_number(quota, ""), proc_sum(quota, " "));
    free(cpu);
    free(quota);
    reading->memory_bytes = working_set(read_counter(folder, "memory.current", ""),
                                        read_counter(folder, "memory.stat", "inactive_file "));
    reading->memory_peak_bytes = read_counter(folder, "memory.peak", "");
    reading->memory_limit_bytes = read_counter(folder, "memory.max", "");
    reading->oom_kills = read_counter(folder, "memory.events", "oom_kill ");
    read_disk(folder, "io.stat", " rbytes=", " wbytes=", reading);
}

struct store_sample cgroup_read(const struct cgroup *cgroup)
{
    struct store_sample reading = store_sample_unknown(0);
    if (cgroup->version == 2)
        read_v2(cgroup->folders[CGROUP_MEMORY], &reading);
    else
        read_v1(cgroup->folders, &reading);
    return reading;
}
