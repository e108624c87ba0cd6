/* A run's status: all that the lifecycle remembers between decisions. Times are wall-clock; 0 is "not yet".
 */
#pragma once

#include "run/exit_record.h"

enum run_phase {
    PHASE_PENDING,
    PHASE_RUNNING,
    PHASE_RESTARTING,
    PHASE_SUSPENDED,
    PHASE_SUCCEEDED,
    PHASE_FAILED,
    PHASE_COUNT
};
extern const char *const run_phase_names[PHASE_COUNT];

enum { RUN_REASON_SIZE = 48 };

struct run_status {
    enum run_phase phase;
    char reason[RUN_REASON_SIZE], message[RUN_MESSAGE_SIZE];
    int attempt;   /* From 0. */
    int restarts;  /* Those that count against maxRestarts. */
    int workers;   /* Of this attempt; 0 before the first decision. */
    bool launched; /* Every rank of this attempt was seen, so one that is missing now has vanished. */
    bool recorded; /* Postgres has all of the run. The caller sets it; it is the condition `Recorded`. */
    int64_t phase_since_ms;
    int64_t attempt_due_ms;    /* When this attempt may start. */
    int64_t starting_since_ms; /* When it was told to. Its start deadline counts from here. */
    int64_t started_ms, finished_ms;
    int64_t progress_ms;                       /* When `result` last took a running worker's progress. */
    int64_t active_since_ms, active_before_ms; /* The former is 0 while it is suspended or queued. */
    struct {
        int attempt;
        char reason[RUN_REASON_SIZE], message[RUN_MESSAGE_SIZE]; /* Empty while nothing has broken. */
    } last_failure;
    struct run_result result;
};

bool status_is_final(const struct run_status *status);

/* Reads what status_write wrote. NULL gives a new run's status. */
void status_read(struct run_status *status, const cJSON *document);

/* Returns the resource's whole status, conditions included. From `previous`, which may be NULL, it keeps the
 * times of conditions that did not change and the fields that it does not own. Equal input gives equal
 * output, so the caller can compare the two and skip a write. */
cJSON *status_write(const struct run_status *status, const cJSON *previous);
