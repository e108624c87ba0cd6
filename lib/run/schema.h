/* Structural OpenAPI schemas, applied as the Kubernetes API server applies them. */
#pragma once

#include "base/json.h"

/* The embedded schemas. They live as long as the program. */
const cJSON *schema_of_run(void);
const cJSON *schema_of_metadata(void);

/* Drops nulls and fills in defaults, then checks. `path` names `value` in errors. */
LS_MUST_USE ls_status schema_apply(const cJSON *schema, cJSON *value, const char *path, struct ls_error *err);
