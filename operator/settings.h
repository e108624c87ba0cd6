/* What the administrator chose. Strings and trees are borrowed. */
#pragma once

#include "base/json.h"

struct settings {
    const char *database_url;
    const char *namespace; /* NULL for all. */
    const char *image, *image_pull_policy;
    const cJSON *pod_template; /* Merged into every pod before the run's own, or NULL. */
    /* For a claim that the operator makes. A NULL class is the cluster's default. */
    const char *volume_size, *storage_class, *access_mode;
};
