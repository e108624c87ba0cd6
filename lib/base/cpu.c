#include "base/cpu.h"

#include <math.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>

#include "base/files.h"
#include "base/memory.h"

/* Reads up to two numbers. Those that are missing, such as "max", stay 0. */
static void read_numbers(const char *folder, const char *name, double numbers[2])
{
    char *path = path_resolve(folder, name);
    struct text content = { 0 };
    numbers[0] = numbers[1] = 0;
    if (file_read(path, 256, &content, &(struct ls_error){ 0 }) == LS_OK) {
        char *rest;
        numbers[0] = strtod(content.data, &rest);
        numbers[1] = strtod(rest, NULL);
    }
    text_free(&content);
    free(path);
}

static double folder_quota(const char *folder)
{
    double limit[2], period[2];
    read_numbers(folder, "cpu.max", limit);
    if (limit[0] > 0 && limit[1] > 0)
        return limit[0] / limit[1];
    read_numbers(folder, "cpu.cfs_quota_us", limit);
    read_numbers(folder, "cpu.cfs_period_us", period);
    return limit[0] > 0 && period[0] > 0 ? limit[0] / period[0] : INFINITY;
}

/* A parent's quota binds too. In a container the group's own path is missing, and the mount itself is it. */
static double hierarchy_quota(const char *root, const char *mount, char *group)
{
    double quota = INFINITY;
    for (char *end = group + strlen(group); end; end = strrchr(group, '/')) {
        *end = '\0';
        char *folder = text_format("%s%s%s", root, mount, group);
        quota = fmin(quota, folder_quota(folder));
        free(folder);
    }
    return quota;
}

double cpu_quota(const char *root)
{
    char *path = text_format("%s/proc/self/cgroup", root), *position = NULL;
    struct text groups = { 0 };
    double quota = INFINITY;
    if (file_read(path, 1 << 16, &groups, &(struct ls_error){ 0 }) == LS_OK) {
        for (char *line = strtok_r(groups.data, "\n", &position); line;
             line = strtok_r(NULL, "\n", &position)) {
            char *group = strchr(line, '/');
            if (group && text_starts_with(line, "0::"))
                quota = fmin(quota, hierarchy_quota(root, "/sys/fs/cgroup", group));
            else if (group && (strstr(line, ":cpu:") || strstr(line, ":cpu,") || strstr(line, ",cpu:")))
                quota = fmin(quota, hierarchy_quota(root, "/sys/fs/cgroup/cpu", group));
        }
    }
    text_free(&groups);
    free(path);
    return quota;
}

double cpu_allowance(void)
{
    cpu_set_t allowed;
    int cores = sched_getaffinity(0, sizeof allowed, &allowed) == 0 ? CPU_COUNT(&allowed) : 1;
    return fmin(cores, cpu_quota(""));
}
