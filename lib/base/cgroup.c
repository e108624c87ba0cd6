#include "base/cgroup.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/files.h"

void cgroup_read_limit(const char *folder, const char *name, double numbers[2])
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

/* In a container the group's own path is missing, and the mount itself is it. */
static double least_upwards(const char *root, const char *mount, char *group,
                            double (*limit_of)(const char *))
{
    double least = INFINITY;
    for (char *end = group + strlen(group); end; end = strrchr(group, '/')) {
        *end = '\0';
        char *folder = text_format("%s/sys/fs/cgroup/%s%s", root, mount, group);
        least = fmin(least, limit_of(folder));
        free(folder);
    }
    return least;
}

static bool lists(const char *line, const char *end, const char *controller)
{
    size_t length = strlen(controller);
    for (const char *at = strstr(line, controller); at && at < end; at = strstr(at + 1, controller))
        if (at > line && strchr(":,", at[-1]) && strchr(":,", at[length]))
            return true;
    return false;
}

double cgroup_least(const char *root, const char *controller, double (*limit_of)(const char *folder))
{
    char *path = text_format("%s/proc/self/cgroup", root), *position = NULL;
    struct text groups = { 0 };
    double least = INFINITY;
    if (file_read(path, 1 << 16, &groups, &(struct ls_error){ 0 }) == LS_OK) {
        for (char *line = strtok_r(groups.data, "\n", &position); line;
             line = strtok_r(NULL, "\n", &position)) {
            char *group = strchr(line, '/');
            if (group && text_starts_with(line, "0::"))
                least = fmin(least, least_upwards(root, "", group, limit_of));
            else if (group && lists(line, group, controller))
                least = fmin(least, least_upwards(root, controller, group, limit_of));
        }
    }
    text_free(&groups);
    free(path);
    return least;
}
