#include "agent/cgroup.h"

#include <stdlib.h>
#include <string.h>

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
static char *find_folder(const char *proc, pid_t worker, pid_t outsider, const char *controller)
{
    char *path = group_path(proc, worker, controller), *found = NULL;
    const char *candidates[] = { "", path };
    for (size_t i = 0; i < LS_COUNT(candidates) && candidates[i] && !found; i++) {
        char *folder = text_format("%s/%d/root/sys/fs/cgroup/%s%s", proc, worker, controller, candidates[i]);
        char *members = proc_read("%s/cgroup.procs", folder);
        if (lists_process(members, worker) && !lists_process(members, outsider))
            found = folder;
        else
            free(folder);
        free(members);
    }
    free(path);
    return found;
}

bool cgroup_open(struct cgroup *cgroup, const char *proc, pid_t worker, pid_t outsider)
{
    for (int version = 2; version >= 1; version--) {
        cgroup->version = version;
        cgroup->cpu_folder = find_folder(proc, worker, outsider, version == 2 ? "" : "cpuacct");
        cgroup->memory_folder = find_folder(proc, worker, outsider, version == 2 ? "" : "memory");
        if (cgroup->cpu_folder && cgroup->memory_folder) {
            struct usage usage = cgroup_read(cgroup);
            if (usage.cpu_seconds >= 0 && usage.memory_bytes >= 0)
                return true;
        }
        cgroup_close(cgroup);
    }
    return false;
}

void cgroup_close(struct cgroup *cgroup)
{
    free(cgroup->cpu_folder);
    free(cgroup->memory_folder);
    *cgroup = (struct cgroup){ 0 };
}

static int64_t read_counter(const char *folder, const char *file, const char *key)
{
    char *content = proc_read("%s/%s", folder, file);
    int64_t number = proc_number(content, key);
    free(content);
    return number;
}

struct usage cgroup_read(const struct cgroup *cgroup)
{
    bool v2 = cgroup->version == 2;
    int64_t cpu =
        read_counter(cgroup->cpu_folder, v2 ? "cpu.stat" : "cpuacct.usage", v2 ? "usage_usec " : "");
    int64_t charged =
        read_counter(cgroup->memory_folder, v2 ? "memory.current" : "memory.usage_in_bytes", "");
    int64_t inactive =
        read_counter(cgroup->memory_folder, "memory.stat", v2 ? "inactive_file " : "total_inactive_file ");
    return (struct usage){
        .cpu_seconds = cpu < 0 ? -1 : (double)cpu / (v2 ? 1e6 : 1e9),
        .memory_bytes = charged < 0 || inactive < 0 ? -1 : LS_MAX(charged - inactive, 0),
    };
}
