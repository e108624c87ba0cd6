/* Writes to Postgres on a thread of its own, and keeps trying, so that nothing else waits for the database.
 * What is asked for one run is done in that order. */
#pragma once

#include "operator/pod_state.h"

struct recorder;

/* Something that Postgres now has. */
struct receipt {
    char run_uid[OBJECT_ID_SIZE];
    bool outcome_stored, login_granted, login_revoked;
    bool refused;        /* It can never be done, as when the run is not stored. */
    uint64_t event_hash; /* Of an event's key, or 0. */
};

/* `wake` is called on the recorder's thread when there is a new receipt. */
struct recorder *recorder_start(const char *database_url, void (*wake)(void *context), void *context);
/* Finishes what it can in a few seconds. The rest is asked for again by the next operator. */
void recorder_stop(struct recorder *recorder);

/* No write begins after this monotonic time, until it is moved. There is no such time at first. */
void recorder_fence(struct recorder *recorder, int64_t begin_by_ms);
/* How many writes are yet to be made. */
size_t recorder_backlog(struct recorder *recorder);

/* Call this first for a run. `record` is from run_record. Only a `final` one gets a receipt. */
void recorder_put_run(struct recorder *recorder, const char *run_uid, const cJSON *record, bool final);
void recorder_add_event(struct recorder *recorder, const char *run_uid, const struct run_event *event,
                        int64_t time_ms);
/* Replaces that worker's earlier text. Dropped, with false, if several MiB of such texts are waiting. */
bool recorder_put_log(struct recorder *recorder, const char *run_uid, int attempt, int rank,
                      const char *text);
void recorder_put_image(struct recorder *recorder, const char *run_uid, int attempt, int rank,
                        const char *digest);
void recorder_grant(struct recorder *recorder, const char *run_uid, const char *password);
void recorder_revoke(struct recorder *recorder, const char *run_uid);

/* False when there is none. */
bool recorder_take_receipt(struct recorder *recorder, struct receipt *receipt);
