/* How much CPU this process may use. */
#pragma once

/* The smaller of its affinity and the quota of its cgroups (v1 or v2), in cores. May be a fraction. */
double cpu_allowance(void);

/* The quota alone, read under `root` ("" for this system). Infinite when there is none. */
double cpu_quota(const char *root);
