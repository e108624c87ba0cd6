/* The little that the operator keeps of a pod. */
#pragma once

#include "run/lifecycle.h"

/* On a pod that delivers leftover points: which of the run's drains it is, from 1. */
#define LABEL_DRAIN "lockstep.dev/drain"

enum { UNDELIVERED_UNKNOWN = -1 };
enum { OBJECT_NAME_SIZE = 64, OBJECT_ID_SIZE = 48 };

/* How much of the worker's output has been read. */
enum log_stage { LOG_UNREAD, LOG_PART, LOG_WHOLE };

struct pod_state {
    char name[OBJECT_NAME_SIZE];
    char uid[OBJECT_ID_SIZE], version[OBJECT_ID_SIZE]; /* "" while it is only asked for. */
    char address[48];
    struct worker_view worker; /* Owns its strings. */
    bool ended;                /* Its agent too has exited. */
    int64_t overdue_ms;        /* Wall clock: when a pod that is being deleted should long be gone; else 0. */
    bool forced;               /* It was deleted without grace, so only a finalizer can be holding it. */
    bool departed;             /* It is gone, and stays here for one decision, which needs its last words. */
    int drain;                 /* Its LABEL_DRAIN; 0 for a worker's pod. */
    int64_t created_ms;        /* Wall clock. */
    int64_t undelivered;       /* The bytes that its agent leaves if it goes now, or UNDELIVERED_UNKNOWN. */
    char *drain_error;         /* Why a drain failed, or NULL. */
    char *image_id;            /* Of the worker's container, or NULL before it has started. */
    bool image_recorded;
    struct run_progress progress;
    int64_t heard_ms, asked_ms, progress_ms, log_due_ms; /* Monotonic. */
    bool asking, log_reading;
    enum log_stage log;
    size_t asks, notices_seen;
    struct pod_state *next;
};

/* Takes in a newer version of the pod. Its progress stays, and it never stops leaving. */
void pod_state_read(struct pod_state *pod, const cJSON *object);
void pod_state_free(struct pod_state *pod);
