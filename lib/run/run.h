/* One TrainingRun, read from its resource. The operator and `lockstep run` both work on this. */
#pragma once

#include "run/spec.h"
#include "run/status.h"

#define RUN_LABEL_NAME "lockstep.dev/run"
#define RUN_LABEL_UID "lockstep.dev/uid"
#define RUN_LABEL_RANK "lockstep.dev/rank"
#define RUN_LABEL_ATTEMPT "lockstep.dev/attempt"

struct run {
    const cJSON *resource; /* Borrowed, as are the strings. */
    const char *uid, *namespace, *name;
    int64_t created_ms;
    cJSON *defaults; /* The dependent defaults: resolved once, then frozen in status.defaults. */
    cJSON *resolved; /* The spec with all defaults. */
    struct run_spec spec;
    struct run_status status;
};

/* Needs metadata.uid. LS_INVALID if the spec is wrong, as under a definition from another release. Even then
 * all but `spec`, `defaults` and `resolved` is filled in, so that the run can be failed. Always close it. */
LS_MUST_USE ls_status run_open(struct run *run, const cJSON *resource, struct ls_error *err);
void run_close(struct run *run);

/* The status to store in the resource: run->status and the frozen defaults. The caller deletes it. */
cJSON *run_status_document(const struct run *run);

/* The run as the store keeps it: uid, namespace, name, labels, spec, workers, createdAt and status, which is
 * run_status_document. The spec has its defaults and no values of environment variables. The caller
 * deletes it. */
cJSON *run_record(const struct run *run);

enum { RUN_STEM_SIZE = 48 };
/* A DNS label, unique to this run, with room for a suffix of 15 characters: the start of its children's
 * names. */
void run_stem(const struct run *run, char out[RUN_STEM_SIZE]);
