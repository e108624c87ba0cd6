/* What a run's own image, command, env and files make of the worker's container. */
#pragma once

#include "run/run.h"

#define POD_FILES "/lockstep-files"
#define POD_HOME "/home/lockstep"

/* Changes the pod's `spec`, and its container `worker`. */
void object_worker_customise(cJSON *spec, cJSON *worker, const struct run *run);

/* The API server wants a limit beside any request for a GPU or the like. */
void object_worker_limit_devices(cJSON *worker);

/* Adds the AWS_* variables of data.s3.secretName to the `env` of `holder`. */
void object_worker_add_s3_keys(cJSON *holder, const struct run *run);
