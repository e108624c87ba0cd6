/* What the operator knows of each run and its pods. All of it can be learnt again from the cluster. */
#pragma once

#include <sys/queue.h>

#include "operator/pod_state.h"
#include "operator/work_queue.h"

struct obstacle {
    char *reason, *message;
};

struct claim_state {
    bool absent, usable, one_node;
    bool gone;    /* Absent or being deleted, at the last look. */
    bool settled; /* Bound: it need not be looked at again in this attempt. */
    int attempt;
    int64_t recheck_ms; /* Monotonic. */
    struct obstacle obstacle;
};

struct files_state {
    int attempt;
    bool found;
    int64_t recheck_ms; /* Monotonic. */
    struct obstacle obstacle;
};

struct service_state {
    int attempt;
    bool exists;
};

struct drain_state {
    int prepared;      /* The drain for which the login and the claim were last asked after. */
    int64_t remake_ms; /* Monotonic. */
    struct obstacle refusal;
};

struct told_event {
    uint64_t hash; /* Of its key. */
    bool stored;
};

/* As the metrics last saw the run. */
struct counted {
    bool known;
    enum run_phase phase;
    int attempt;
};

/* It lasts while there is a run, a pod or a request. */
struct tracked {
    char uid[OBJECT_ID_SIZE]; /* First, so that a UID serves as a key. */
    LIST_ENTRY(tracked) link;
    struct work_item work;
    struct counted counted;
    char *resource; /* As JSON text, which is a fifth of the size of its tree. NULL when there is none. */
    bool gone; /* The watch saw it go, so nothing older can come. `resource` may still be its last state. */
    char version[OBJECT_ID_SIZE];
    int64_t heard_ms; /* Monotonic. */
    struct pod_state *pods;

    int calls, polls, log_reads; /* In flight. Nothing is decided while a call is. */
    bool status_failed;
    bool call_failed; /* Since the last decision. */
    int failures;
    int64_t retry_ms; /* Monotonic. */
    struct obstacle refusal;
    struct claim_state claim;
    struct files_state files;
    struct service_state service;

    struct drain_state drain;

    int doubted_attempts; /* Below this, a pod has gone whose agent may have left points. */
    int64_t undelivered;  /* What the agents of such pods reported. */

    uint64_t written_hash; /* Of the last write of the status, with the version that it was based on. */
    uint64_t record_hash;  /* Of what the recorder was last given. */
    bool has_login, secret_exists, login_granted, outcome_stored, revoke_asked, login_revoked, expired;
    bool login_refused; /* Postgres does not have the run: someone deleted it there. */
    bool abandoned;     /* It is deleted, and its points were waited for long enough. */
    bool taken_over;    /* This operator has allowed for what happened before its time. */
    bool logs_dropped;  /* For lack of room while Postgres was away. */
    struct told_event *told;
    size_t told_count;
};

/* Starts as { 0 }. Any change queues the run that it concerns. */
struct cache {
    void *by_uid;
    LIST_HEAD(, tracked) runs;
    struct work_queue queue;
};

struct tracked *cache_find(const struct cache *cache, const char *uid);
void cache_wake(struct cache *cache, struct tracked *tracked, int64_t delay_ms);
void cache_forget(struct cache *cache, struct tracked *tracked);
void cache_free(struct cache *cache);

/* For the watches (struct watch), with the cache as the context. An older version never replaces a newer. */
void cache_on_run(void *context, cJSON *object, bool deleted);
void cache_on_pod(void *context, cJSON *object, bool deleted);
void cache_on_runs_listed(void *context, int64_t began_ms);
void cache_on_pods_listed(void *context, int64_t began_ms);

void tracked_drop_resource(struct tracked *tracked);
struct pod_state *tracked_find_pod(const struct tracked *tracked, const char *name);
struct told_event *tracked_find_event(const struct tracked *tracked, uint64_t hash);
/* Call this once a decision has seen them. */
void cache_drop_departed(struct cache *cache, struct tracked *tracked);
/* Stands in for a pod from the moment that it is asked for, since the watch lags behind our own writes. */
void tracked_expect_pod(struct tracked *tracked, const char *name, int attempt, int rank);
/* Takes the answer, NULL for a failure, unless the watch was quicker. */
void tracked_settle_pod(struct tracked *tracked, const char *name, const cJSON *created);

/* A NULL reason clears it. */
void obstacle_set(struct obstacle *obstacle, const char *reason, const char *message);
