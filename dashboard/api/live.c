#include "dashboard/api/live.h"

#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/memory.h"
#include "dashboard/api/answer.h"
#include "dashboard/api/watch.h"

enum {
    POLL_MS = 250,
    LIST_POLL_MS = 1000,
    GATHER_MS = 20, /* A crowd that arrives together shares its first poll. */
    MOST_VIEWERS = 500,
    MOST_SUBSCRIPTIONS = 2000,
    MOST_BACKLOG_BYTES = 1 << 20, /* Left over from earlier polls. */
    MOST_BURST_BYTES = 8 << 20,
};

static const char list_message[] = "{\"type\": \"runs\"}";

struct viewer {
    struct http_stream *stream;
    struct watch *watches[MOST_COMPARED_RUNS];
    size_t watch_count;
    bool ready;
    bool lagging; /* It gets nothing until it has caught up, and is then told to start afresh. */
    const char *database_message; /* The last that it got. */
    struct viewer *next;
};

struct live {
    const atomic_bool *available;
    atomic_bool stopping;
    atomic_size_t viewer_count, subscriptions;
    pthread_t thread;
    bool started;

    pthread_mutex_t lock; /* For the arrivals. */
    pthread_cond_t arrived;
    struct viewer *arrivals;

    /* The rest is the thread's. */
    struct store *store;
    struct viewer *viewers;
    struct watch *watches[MOST_SUBSCRIPTIONS];
    size_t watch_count;
    char *list_state; /* NULL while nobody follows the list. */
    int64_t list_due_ms;
    bool failing;
};

static void send_message(struct viewer *viewer, const char *message)
{
    http_stream_send(viewer->stream, message, strlen(message));
}

static void offer(struct viewer *viewer, const char *message)
{
    size_t backlog = http_stream_backlog(viewer->stream);
    bool crowded = http_stream_server_backlog(viewer->stream) > MOST_SERVER_BACKLOG_BYTES;
    viewer->lagging |= backlog > (crowded ? 0 : MOST_BURST_BYTES);
    if (!viewer->lagging)
        send_message(viewer, message);
}

/* A NULL watch stands for the list. */
static void tell_viewers(void *context, const struct watch *watch, const char *message)
{
    const struct live *live = context;
    for (struct viewer *viewer = live->viewers; viewer; viewer = viewer->next) {
        bool follows = !watch && viewer->watch_count == 0;
        for (size_t i = 0; i < viewer->watch_count; i++)
            follows |= viewer->watches[i] == watch;
        if (follows && viewer->ready)
            offer(viewer, message);
    }
}

/* Gives the watch that the run has already, if any, in place of this one. */
static struct watch *share_watch(struct live *live, struct watch *watch)
{
    size_t i = 0;
    while (i < live->watch_count && !text_equal(live->watches[i]->uid, watch->uid))
        i++;
    if (i < live->watch_count)
        watch_free(watch);
    else
        live->watches[live->watch_count++] = watch;
    live->watches[i]->viewers++;
    return live->watches[i];
}

static void seat_arrivals(struct live *live)
{
    pthread_mutex_lock(&live->lock);
    struct viewer *arrivals = live->arrivals;
    live->arrivals = NULL;
    pthread_mutex_unlock(&live->lock);
    for (struct viewer *viewer; (viewer = arrivals);) {
        arrivals = viewer->next;
        for (size_t i = 0; i < viewer->watch_count; i++)
            viewer->watches[i] = share_watch(live, viewer->watches[i]);
        viewer->next = live->viewers;
        live->viewers = viewer;
    }
}

static void drop_departed(struct live *live)
{
    size_t freed = 0;
    for (struct viewer **link = &live->viewers, *viewer; (viewer = *link);) {
        if (!live->stopping && !http_stream_is_gone(viewer->stream)) {
            link = &viewer->next;
            continue;
        }
        *link = viewer->next;
        for (size_t i = 0; i < viewer->watch_count; i++)
            viewer->watches[i]->viewers--;
        freed += viewer->watch_count;
        live->viewer_count--;
        http_stream_end(viewer->stream, true);
        free(viewer);
    }
    for (size_t i = live->watch_count; i-- > 0;) {
        if (live->watches[i]->viewers == 0) {
            watch_free(live->watches[i]);
            live->watches[i] = live->watches[--live->watch_count];
        }
    }
    live->subscriptions -= freed;
}

static bool take_list_state(void *context, const char *const *values)
{
    struct live *live = context;
    if (live->list_state && !text_equal(live->list_state, values[0]))
        tell_viewers(live, NULL, list_message);
    free(live->list_state);
    live->list_state = memory_string(values[0]);
    return true;
}

static ls_status poll_list(struct live *live, struct ls_error *err)
{
    const struct viewer *follower = live->viewers;
    while (follower && follower->watch_count > 0)
        follower = follower->next;
    if (!follower) {
        free(live->list_state);
        live->list_state = NULL;
    }
    if (!follower || (live->list_state && clock_monotonic_ms() < live->list_due_ms))
        return LS_OK;
    live->list_due_ms = clock_monotonic_ms() + LIST_POLL_MS;
    return store_poll_list(live->store, &(struct store_sink){ .row = take_list_state, .context = live }, err);
}

static bool poll_database(struct live *live)
{
    if (!*live->available)
        return false;
    struct ls_error err;
    ls_status rc = poll_list(live, &err);
    if (rc == LS_OK && live->watch_count > 0)
        rc = watch_poll(live->store, live->watches, live->watch_count,
                        &(struct watch_listener){ tell_viewers, live }, &err);
    if (rc != LS_OK && !live->failing && !live->stopping)
        log_warning("poll for the live viewers: %s", err.text);
    live->failing = rc != LS_OK;
    return rc == LS_OK;
}

static void start_afresh(struct viewer *viewer)
{
    viewer->lagging = false;
    if (viewer->watch_count == 0)
        send_message(viewer, list_message);
    for (size_t i = 0; i < viewer->watch_count; i++) {
        char *reset = watch_notice(viewer->watches[i], "reset");
        send_message(viewer, reset);
        free(reset);
        if (viewer->watches[i]->row)
            send_message(viewer, viewer->watches[i]->row);
    }
}

static void brief(struct viewer *viewer, bool polled)
{
    const char *database = polled ? "{\"type\": \"database\", \"available\": true}"
                                  : "{\"type\": \"database\", \"available\": false}";
    if (viewer->lagging && http_stream_backlog(viewer->stream) > 0)
        return;
    if (!text_equal(database, viewer->database_message))
        send_message(viewer, viewer->database_message = database);
    if (viewer->lagging)
        start_afresh(viewer);
    if (polled && !viewer->ready)
        send_message(viewer, "{\"type\": \"ready\"}");
    viewer->ready |= polled;
}

/* Polls that take long get as long a pause, so that they use at most half of one core of the database. */
static void pause_after(struct live *live, int64_t began_ms)
{
    int64_t now_ms = clock_monotonic_ms(), deadline_ms = now_ms + LS_MAX(POLL_MS, now_ms - began_ms);
    clock_sleep_ms(GATHER_MS);
    pthread_mutex_lock(&live->lock);
    while (!live->arrivals && !live->stopping && clock_wait_until(&live->arrived, &live->lock, deadline_ms))
        continue;
    pthread_mutex_unlock(&live->lock);
}

static void *serve_viewers(void *argument)
{
    struct live *live = argument;
    while (!live->stopping) {
        int64_t began_ms = clock_monotonic_ms();
        seat_arrivals(live);
        drop_departed(live);
        for (struct viewer *viewer = live->viewers; viewer; viewer = viewer->next)
            viewer->lagging |= http_stream_backlog(viewer->stream) > MOST_BACKLOG_BYTES;
        bool polled = poll_database(live);
        for (struct viewer *viewer = live->viewers; viewer; viewer = viewer->next)
            brief(viewer, polled);
        pause_after(live, began_ms);
    }
    seat_arrivals(live);
    drop_departed(live);
    return NULL;
}

static bool is_stopping(void *live)
{
    return ((struct live *)live)->stopping;
}

ls_status live_start(const char *database_url, const atomic_bool *available, struct live **out,
                     struct ls_error *err)
{
    struct live *live = *out = memory_new(1, sizeof *live);
    live->available = available;
    live->store = store_new(database_url);
    store_abandon_when(live->store, is_stopping, live);
    pthread_mutex_init(&live->lock, NULL);
    pthread_cond_init(&live->arrived, NULL);
    int failure = pthread_create(&live->thread, NULL, serve_viewers, live);
    live->started = !failure;
    return failure ? ls_fail(err, LS_IO, "start the thread for live viewers: %s", strerror(failure)) : LS_OK;
}

void live_admit(struct live *live, const struct option_list *uids, struct http_exchange *exchange)
{
    if (live->viewer_count >= MOST_VIEWERS || live->subscriptions + uids->count > MOST_SUBSCRIPTIONS) {
        http_refuse(exchange, 503, "a server takes %d live viewers, of %d runs in all", MOST_VIEWERS,
                    MOST_SUBSCRIPTIONS);
        return;
    }
    live->viewer_count++;
    live->subscriptions += uids->count;
    struct viewer *viewer = memory_new(1, sizeof *viewer);
    viewer->stream = http_stream_open(exchange);
    for (; viewer->watch_count < uids->count; viewer->watch_count++)
        viewer->watches[viewer->watch_count] = watch_new(uids->items[viewer->watch_count]);
    pthread_mutex_lock(&live->lock);
    viewer->next = live->arrivals;
    live->arrivals = viewer;
    pthread_cond_signal(&live->arrived);
    pthread_mutex_unlock(&live->lock);
}

void live_free(struct live *live)
{
    if (!live)
        return;
    pthread_mutex_lock(&live->lock);
    live->stopping = true;
    pthread_cond_signal(&live->arrived);
    pthread_mutex_unlock(&live->lock);
    if (live->started)
        pthread_join(live->thread, NULL);
    store_free(live->store);
    free(live->list_state);
    pthread_mutex_destroy(&live->lock);
    pthread_cond_destroy(&live->arrived);
    free(live);
}
