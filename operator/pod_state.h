/* The little that the operator keeps of a pod. */
#pragma once

#include "run/lifecycle.h"

enum { OBJECT_NAME_SIZE = 64, OBJECT_ID_SIZE = 48 };

struct pod_state {
    char name[OBJECT_NAME_SIZE];
    char uid[OBJECT_ID_SIZE], version[OBJECT_ID_SIZE]; /* "" while it is only asked for. */
    char address[48];
    struct worker_view worker; /* Owns its strings. */
    bool ended;                /* Its agent too has exited. */
    struct run_progress progress;
    int64_t heard_ms, poll_ms; /* Monotonic. */
    size_t notices_seen;
    struct pod_state *next;
};

/* Takes in a newer version of the pod. Its progress stays, and it never stops leaving. */
void pod_state_read(struct pod_state *pod, const cJSON *object);
void pod_state_free(struct pod_state *pod);
