/* Merges part of a pod over another, much as `kubectl patch` does. */
#pragma once

#include "base/json.h"

/* The first object in `list` whose `key` is `value`, or NULL. */
cJSON *merge_find(const cJSON *list, const char *key, const char *value);

/* Objects merge by key, and null removes one. Containers merge by name. A variable, volume or pull secret
 * replaces the one of its name, and a mount the one at its path. Tolerations add up. Other lists replace. */
void merge_into(cJSON *target, const cJSON *patch);

/* The list at `path`, made empty if there is none. */
cJSON *merge_list(cJSON *root, const char *path);
/* Adds an object with this name to that list, and returns it. */
cJSON *merge_add_named(cJSON *root, const char *path, const char *name);
