/* Checks a TrainingRun as the API server does, against the definition in manifests/crd.yaml. */
#pragma once

#include "base/json.h"

#define RUN_GROUP "lockstep.dev"
#define RUN_VERSION "v1alpha1"
#define RUN_API_VERSION RUN_GROUP "/" RUN_VERSION
#define RUN_KIND "TrainingRun"
#define RUN_PLURAL "trainingruns"

/* Drops nulls, fills in the schema's defaults, and checks types, bounds and rules. Errors name the field.
 * `status` is left alone. */
LS_MUST_USE ls_status manifest_check(cJSON *manifest, struct ls_error *err);

/* Refuses what the API server would when a stored run's spec is edited. Both specs have been checked. */
LS_MUST_USE ls_status manifest_check_change(const cJSON *old_spec, const cJSON *spec, struct ls_error *err);

/* The defaults that depend on other fields of a checked spec, shaped like a spec. The caller deletes them. */
cJSON *manifest_dependent_defaults(const cJSON *spec);
