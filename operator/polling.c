#include "operator/polling.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "base/memory.h"
#include "operator/objects.h"
#include "run/environment.h"

enum {
    POLL_INTERVAL_MS = 4000,
    QUIET_INTERVAL_MS = 1000,   /* While the run may be stalling. */
    NOTICE_INTERVAL_MS = 60000, /* For the ranks that only have notices to give. */
    FRESH_MS = 8000,
    POLL_TIMEOUT_MS = 3000,
    GATHER_MS = 100,
    MOST_POLLS = 64,
    /* What a pod says is its user's word, so there are bounds on it. */
    MOST_STATUS_BYTES = 64 << 10,
    MOST_NOTICES = 16,
};

struct poll {
    struct controller *controller;
    struct tracked *tracked;
    char pod[OBJECT_NAME_SIZE];
};

static void announce_notices(const struct poll *poll, struct pod_state *pod, const cJSON *notices)
{
    size_t count = LS_MIN((size_t)cJSON_GetArraySize(notices), (size_t)MOST_NOTICES);
    if (count <= pod->notices_seen || !poll->tracked->resource)
        return;
    struct pass pass;
    struct ls_error err;
    bool valid = pass_open(&pass, poll->controller, poll->tracked, &err) == LS_OK;
    for (; valid && pod->notices_seen < count; pod->notices_seen++) {
        const cJSON *notice = cJSON_GetArrayItem(notices, (int)pod->notices_seen);
        struct run_event event = { .warning = true };
        TEXT_COPY(event.reason, json_string(notice, "reason", "Notice"));
        TEXT_COPY(event.message, json_string(notice, "message", ""));
        snprintf(event.key, sizeof event.key, "notice-%" PRIx64 "-%" PRIx64, object_hash(event.reason),
                 object_hash(event.message));
        pass_announce(&pass, &event, pass.now_ms);
    }
    pass_close(&pass);
}

static void on_answer(void *context, const struct http_outcome *outcome)
{
    struct poll *poll = context;
    struct pod_state *pod = tracked_find_pod(poll->tracked, poll->pod);
    struct ls_error err;
    cJSON *status = NULL;
    if (pod && outcome->status == 200 &&
        json_parse(outcome->body->data, outcome->body->length, &status, &err) == LS_OK) {
        progress_read(&pod->progress, status);
        pod->worker.progress = &pod->progress;
        announce_notices(poll, pod, json_get(status, "notices"));
    } else if (pod) {
        /* Silence counts as no progress, and as waiting for nobody: the whole pod may be frozen. */
        pod->progress.seconds_since_progress += (double)(clock_monotonic_ms() - pod->progress_ms) / 1000;
        pod->progress.awaited_rank = -1;
    }
    if (pod) {
        pod->progress_ms = clock_monotonic_ms();
        pod->asking = false;
    }
    poll->controller->polls--;
    poll->tracked->polls--;
    cache_wake(&poll->controller->cache, poll->tracked, GATHER_MS);
    cJSON_Delete(status);
    free(poll);
}

static void ask(struct pass *pass, struct pod_state *pod)
{
    struct poll *poll = memory_new(1, sizeof *poll);
    *poll = (struct poll){ .controller = pass->controller, .tracked = pass->tracked };
    TEXT_COPY(poll->pod, pod->name);
    bool ipv6 = strchr(pod->address, ':');
    char *url = text_format("http://%s%s%s:%d/status", ipv6 ? "[" : "", pod->address, ipv6 ? "]" : "",
                            POD_STATUS_PORT);
    struct http_request request = { .call = { .url = url, .timeout_ms = POLL_TIMEOUT_MS, .direct = true },
                                    .most_bytes = MOST_STATUS_BYTES,
                                    .close = true,
                                    .on_done = on_answer,
                                    .context = poll };
    pod->asking = true;
    pod->asks++;
    pod->asked_ms = clock_monotonic_ms();
    pass->controller->polls++;
    pass->tracked->polls++;
    http_loop_start(kube_loop(pass->controller->kube), &request);
    free(url);
}

static bool can_answer(const struct pod_state *pod)
{
    return pod->worker.state == WORKER_RUNNING && !pod->worker.leaving && *pod->address;
}

/* A run stalls only when every rank does, so one rank that advances answers for all. */
void polling_advance(struct pass *pass)
{
    const struct pod_state *first = NULL;
    for (const struct pod_state *pod = pass->tracked->pods; pod; pod = pod->next)
        if (can_answer(pod) && (!first || pod->worker.rank < first->worker.rank))
            first = pod;
    if (!first)
        return;
    int64_t now_ms = clock_monotonic_ms(), stall_ms = pass->run.spec.stall_ms;
    bool quiet = stall_ms && first->worker.progress &&
                 1000 * first->progress.seconds_since_progress >=
                     (double)LS_MAX(stall_ms - POLL_INTERVAL_MS, stall_ms / 2);
    for (struct pod_state *pod = pass->tracked->pods; pod; pod = pod->next) {
        if (!can_answer(pod) || pod->asking)
            continue;
        /* Most notices come as a worker starts. */
        int64_t interval_ms = pod == first || pod->asks < 2 ? POLL_INTERVAL_MS : NOTICE_INTERVAL_MS;
        int64_t due_ms = pod->asked_ms ? pod->asked_ms + (quiet ? QUIET_INTERVAL_MS : interval_ms) : now_ms;
        if (now_ms >= due_ms && pass->controller->polls < MOST_POLLS)
            ask(pass, pod);
        else
            cache_wake(&pass->controller->cache, pass->tracked, LS_MAX(due_ms - now_ms, 2 * GATHER_MS));
    }
}

const struct run_progress *polling_progress(const struct pod_state *pod)
{
    bool fresh = clock_monotonic_ms() - pod->progress_ms < FRESH_MS;
    return fresh || pod->worker.state != WORKER_RUNNING ? pod->worker.progress : NULL;
}
