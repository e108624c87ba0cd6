/* Calls to the API server. None blocks: they queue, a few run at once, and each ends in a callback. */
#pragma once

#include "operator/kube/credentials.h"

enum {
    HTTP_UNAUTHORIZED = 401,
    HTTP_NOT_FOUND = 404,
    HTTP_CONFLICT = 409,
    HTTP_GONE = 410,
    HTTP_TOO_MANY_REQUESTS = 429,
};

struct kube;

/* Valid during the callback, which may change `body`. */
struct kube_reply {
    bool ok;
    long status; /* 0 when no reply came. */
    cJSON *body;
    const char *message; /* Unless ok: the server's words, or why there was no reply. */
    int64_t retry_after_ms;
    bool abandoned; /* By kube_free. */
};

/* For the metrics. Every try counts. */
struct kube_counts {
    struct kube_count {
        char method[8];
        bool urgent;
        long status;
        uint64_t calls;
    } rows[128];
    size_t row_count, waiting;
};

struct kube_call {
    const char *method; /* NULL is GET. PATCH is a JSON merge patch. */
    const char *path;   /* Copied. */
    const cJSON *body;  /* Copied. */
    bool insist;        /* Try again a few times while the server is away. */
    int64_t urgent_ms;  /* If set, it waits for nothing, not even the fence, and gets one try this long. */
    int64_t stream_ms;  /* For a watch: how long it may last. */
    bool (*on_line)(void *context, const char *line, size_t length); /* As in struct http_request. */
    /* Called exactly once, never from within kube_send. */
    void (*on_reply)(void *context, const struct kube_reply *reply);
    void *context;
};

/* Borrows `credentials`. */
struct kube *kube_new(struct credentials *credentials);
/* Ends every call as failed. */
void kube_free(struct kube *kube);

/* The loop that kube_run drives, for other requests. */
struct http_loop *kube_loop(struct kube *kube);

/* A throttled call is sent again when the server allows, and a refused token is reloaded. */
void kube_send(struct kube *kube, const struct kube_call *call);
/* Waits until something happens, at most until the monotonic deadline, and runs callbacks. */
void kube_run(struct kube *kube, int64_t deadline_ms);

/* No call begins after `begin_by_ms` until the fence is moved, and a write is cut off at `end_by_ms`. Both
 * are monotonic. There is no fence at first. */
void kube_fence(struct kube *kube, int64_t begin_by_ms, int64_t end_by_ms);
/* For a call that was made on kube_loop instead: begin none while paused, and pass on how it ended. True if
 * it was throttled, and so should be made again. */
bool kube_is_paused(const struct kube *kube);
bool kube_heed(struct kube *kube, const struct http_outcome *outcome);
/* Whether any call but a watch is waiting or in flight. */
bool kube_is_busy(const struct kube *kube);
const struct kube_counts *kube_counts(const struct kube *kube);

/* A core resource's path; with a NULL `name`, its collection's. The caller frees it. */
char *kube_path(const char *namespace, const char *plural, const char *name);

/* Orders two resourceVersions of one resource type. "" is the oldest. */
bool kube_version_newer(const char *version, const char *than);
