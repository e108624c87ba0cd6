#include "worker/reporter.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "base/http_client/http_client.h"
#include "base/log.h"
#include "base/memory.h"
#include "base/random.h"

enum {
    MOST_POINTS = 1 << 16,
    BATCH_POINTS = 2000,
    ROUND_MS = 200,
    CALL_MS = 5000,
    FLUSH_MS = 1000,
    FAREWELL_MS = 5000
};

struct point {
    char name[32];
    int64_t step, time_ms;
    double value;
};

/* Kept, with its key, until it is acknowledged: sending it again then adds nothing twice. */
struct message {
    struct message *next;
    const char *route;
    char *body;
    char key[33];
};

struct reporter {
    const char *url;
    const struct collective_signals *signals;
    const atomic_llong *ticks;
    struct http_client *http;
    pthread_t thread;

    pthread_mutex_t lock;
    pthread_cond_t wake, flushed;
    uint64_t rounds_begun, rounds_ended;
    struct point *points; /* A ring. */
    size_t first, count, dropped;
    struct message *messages;
    struct run_progress progress;
    bool urgent;
    int64_t stop_by_ms; /* 0 while running. */
};

void reporter_scalar(struct reporter *reporter, const char *name, int64_t step, double value)
{
    struct point point = { .step = step, .time_ms = clock_wall_ms(), .value = value };
    TEXT_COPY(point.name, name);
    pthread_mutex_lock(&reporter->lock);
    if (reporter->count < MOST_POINTS)
        reporter->points[(reporter->first + reporter->count++) % MOST_POINTS] = point;
    else
        reporter->dropped++;
    if (reporter->count == BATCH_POINTS)
        pthread_cond_signal(&reporter->wake);
    pthread_mutex_unlock(&reporter->lock);
}

void reporter_progress(struct reporter *reporter, const struct run_progress *progress)
{
    pthread_mutex_lock(&reporter->lock);
    bool first_step = reporter->progress.step == 0 && progress->step > 0;
    reporter->progress = *progress;
    if (first_step) {
        reporter->urgent = true;
        pthread_cond_signal(&reporter->wake);
    }
    pthread_mutex_unlock(&reporter->lock);
}

static void enqueue(struct reporter *r, const char *route, char *body)
{
    struct message *message = memory_new(1, sizeof *message), **end = &r->messages;
    message->route = route;
    message->body = body;
    random_hex(message->key, sizeof message->key);
    pthread_mutex_lock(&r->lock);
    while (*end)
        end = &(*end)->next;
    *end = message;
    pthread_mutex_unlock(&r->lock);
}

void reporter_post(struct reporter *reporter, const char *route, cJSON *body)
{
    enqueue(reporter, route, json_print(body));
    cJSON_Delete(body);
}

void reporter_event(struct reporter *reporter, const char *reason, const char *message)
{
    cJSON *event = cJSON_CreateObject();
    json_set_string(event, "reason", reason);
    json_set_string(event, "message", message);
    reporter_post(reporter, "/v1/events", event);
}

/* Turns the oldest points into a message. Only this thread takes points, so they stay put while it prints. */
static size_t enqueue_points(struct reporter *r, size_t most)
{
    pthread_mutex_lock(&r->lock);
    size_t count = r->messages ? 0 : LS_MIN(most, BATCH_POINTS);
    pthread_mutex_unlock(&r->lock);
    if (count == 0)
        return 0;
    struct text body = { 0 };
    for (size_t i = 0; i < count; i++) {
        const struct point *point = &r->points[(r->first + i) % MOST_POINTS];
        text_printf(&body, "%c{\"name\":\"%s\",\"step\":%" PRId64 ",\"time\":%" PRId64 ".%03d,\"value\":",
                    i ? ',' : '[', point->name, point->step, point->time_ms / 1000,
                    (int)(point->time_ms % 1000));
        json_write(&body, &(cJSON){ .type = cJSON_Number, .valuedouble = point->value });
        text_add(&body, "}");
    }
    text_add(&body, "]");
    enqueue(r, "/v1/scalars", text_release(&body));
    pthread_mutex_lock(&r->lock);
    r->count -= count;
    r->first =
        r->count ? (r->first + count) % MOST_POINTS : 0; /* So that most of the ring is never touched. */
    pthread_mutex_unlock(&r->lock);
    return count;
}

/* False if it is worth trying again. */
static bool post(struct reporter *r, const char *route, const char *body, const char *key)
{
    char url[256], key_header[64];
    snprintf(url, sizeof url, "%s%s", r->url, route);
    snprintf(key_header, sizeof key_header, "Idempotency-Key: %s", key ? key : "");
    const char *headers[] = { "Content-Type: application/json", key ? key_header : NULL, NULL };
    struct http_call call = {
        .url = url, .headers = headers, .body = body, .timeout_ms = CALL_MS, .direct = true
    };
    struct http_reply reply;
    if (http_client_call(r->http, &call, &reply, &(struct ls_error){ 0 }) != LS_OK)
        return false;
    bool settled = reply.status < 500 && reply.status != 429;
    if (settled && reply.status >= 300)
        log_warning("the agent refused a report to %s: %s", route, reply.body.data);
    text_free(&reply.body);
    return settled;
}

static void drop_first_message(struct reporter *r)
{
    pthread_mutex_lock(&r->lock);
    struct message *message = r->messages;
    r->messages = message->next;
    pthread_mutex_unlock(&r->lock);
    free(message->body);
    free(message);
}

/* True once all that was queued when it began is acknowledged. */
static bool deliver(struct reporter *r)
{
    pthread_mutex_lock(&r->lock);
    size_t points = r->count;
    pthread_mutex_unlock(&r->lock);
    for (;;) {
        points -= enqueue_points(r, points);
        pthread_mutex_lock(&r->lock);
        const struct message *message = r->messages;
        pthread_mutex_unlock(&r->lock);
        if (!message || !post(r, message->route, message->body, message->key))
            return !message;
        drop_first_message(r);
    }
}

static void post_progress(struct reporter *r, struct run_progress progress)
{
    progress.awaited_rank = atomic_load(&r->signals->awaited_rank);
    progress.ticks = atomic_load(r->ticks);
    cJSON *document = progress_write(&progress);
    char *body = json_print(document);
    post(r, "/v1/progress", body, NULL);
    free(body);
    cJSON_Delete(document);
}

static void *report(void *context)
{
    struct reporter *r = context;
    for (bool failing = false;;) {
        pthread_mutex_lock(&r->lock);
        if (!r->urgent || failing)
            clock_wait_until(&r->wake, &r->lock, clock_monotonic_ms() + ROUND_MS);
        r->urgent = false;
        r->rounds_begun++;
        struct run_progress progress = r->progress;
        int64_t stop_by_ms = r->stop_by_ms;
        pthread_mutex_unlock(&r->lock);

        post_progress(r, progress);
        failing = !deliver(r);
        pthread_mutex_lock(&r->lock);
        r->rounds_ended = r->rounds_begun;
        r->urgent |= r->count >= BATCH_POINTS;
        pthread_cond_broadcast(&r->flushed);
        pthread_mutex_unlock(&r->lock);
        if (stop_by_ms && (!failing || clock_monotonic_ms() >= stop_by_ms))
            return NULL;
    }
}

void reporter_flush(struct reporter *reporter)
{
    int64_t deadline_ms = clock_monotonic_ms() + FLUSH_MS;
    pthread_mutex_lock(&reporter->lock);
    uint64_t round = reporter->rounds_begun + 1;
    reporter->urgent = true;
    pthread_cond_signal(&reporter->wake);
    while (reporter->rounds_ended < round &&
           clock_wait_until(&reporter->flushed, &reporter->lock, deadline_ms))
        continue;
    pthread_mutex_unlock(&reporter->lock);
}

static void reporter_free(struct reporter *r)
{
    while (r->messages)
        drop_first_message(r);
    http_client_free(r->http);
    free(r->points);
    free(r);
}

ls_status reporter_start(const char *agent_url, const struct collective_signals *signals,
                         const atomic_llong *ticks, struct reporter **out, struct ls_error *err)
{
    struct reporter *r = memory_new(1, sizeof *r);
    *r = (struct reporter){
        .url = agent_url,
        .signals = signals,
        .ticks = ticks,
        .http = http_client_new(),
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .wake = PTHREAD_COND_INITIALIZER,
        .flushed = PTHREAD_COND_INITIALIZER,
        .points = memory_new(MOST_POINTS, sizeof *r->points),
        .progress.activity = "starting",
    };
    int failure = pthread_create(&r->thread, NULL, report, r);
    if (failure) {
        reporter_free(r);
        return ls_fail(err, LS_RETRY, "start the reporting thread: %s", strerror(failure));
    }
    *out = r;
    return LS_OK;
}

void reporter_stop(struct reporter *reporter)
{
    if (!reporter)
        return;
    pthread_mutex_lock(&reporter->lock);
    reporter->stop_by_ms = clock_monotonic_ms() + FAREWELL_MS;
    reporter->urgent = true;
    pthread_cond_signal(&reporter->wake);
    pthread_mutex_unlock(&reporter->lock);
    pthread_join(reporter->thread, NULL);
    if (reporter->messages || reporter->dropped)
        log_warning("the agent was away or too slow: %zu or more reports did not reach it",
                    reporter->dropped + reporter->count + (reporter->messages != NULL));
    reporter_free(reporter);
}
