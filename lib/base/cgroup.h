/* The limits of this process's control groups, v1 or v2. */
#pragma once

/* Reads up to two numbers from a file in `folder`. Those that are missing, such as "max", become 0. */
void cgroup_read_limit(const char *folder, const char *name, double numbers[2]);

/* The least that `limit_of` gives for the folders of this process's groups and their parents, read under
 * `root`, which is "" for this system. Infinite when there are none. */
double cgroup_least(const char *root, const char *controller, double (*limit_of)(const char *folder));
