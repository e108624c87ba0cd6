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
        pass_announce(&pass, &event);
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
    }
    poll->controller->polls--;
    poll->tracked->polls--;
    cache_wake(&poll->controller->cache, poll->tracked, GATHER_MS);
    cJSON_Delete(status);
    free(poll);
}

static void ask(struct pass *pass, const struct pod_state *pod)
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
    pass->controller->polls++;
    pass->tracked->polls++;
    http_loop_start(kube_loop(pass->controller->kube), &request);
    free(url);
}

void polling_advance(struct pass *pass)
{
    int64_t now_ms = clock_monotonic_ms();
    for (struct pod_state *pod = pass->tracked->pods; pod; pod = pod->next) {
        if (pod->worker.state != WORKER_RUNNING || pod->worker.leaving || !*pod->address)
            continue;
        if (now_ms >= pod->poll_ms && pass->controller->polls < MOST_POLLS) {
            pod->poll_ms = now_ms + POLL_INTERVAL_MS;
            ask(pass, pod);
        }
        cache_wake(&pass->controller->cache, pass->tracked, LS_MAX(pod->poll_ms - now_ms, 2 * GATHER_MS));
    }
}
