#include "agent/delivery.h"

#include <stdlib.h>
#include <string.h>

#include "agent/spool/carrier.h"
#include "base/clock.h"
#include "base/memory.h"
#include "base/random.h"

/* Each pause is cut by up to half at random. */
enum {
    CONNECTED_PAUSE_MS = 1000,
    CROWDED_LEAST_PAUSE_MS = 4000, /* Not cut: every visit costs the server a new process. */
    CROWDED_PAUSE_MS = 4000,
    FIRST_VISIT_MS_PER_RANK = 14, /* A gang's first reports all come at the same moment. */
    FIRST_VISIT_MOST_MS = 7000,
    FIRST_RETRY_MS = 200,
    LONGEST_RETRY_MS = 5000,
    LONG_OUTAGE_MS = 600000,
    LONG_OUTAGE_RETRY_MS = 30000,
};
/* A login is often refused for a moment, since pods start before their role is made. */
enum { QUIET_OUTAGE_MS = 15000 };
/* In percent of the server's connections. The gap keeps agents from coming and going together. */
enum { STAY_BELOW = 62, LEAVE_ABOVE = 75, CROWD_CHECK_MS = 5000 };
/* At the end: the silence after which Postgres counts as away, and the bounds of the whole wait. */
enum { FINISH_SILENCE_MS = 3000, FINISH_LEAST_MS = 500, FINISH_MOST_MS = 10000, FINISH_RETRY_MS = 200 };
enum { STRAY_BYTES = 256 << 10, STRAY_NOTICE_BYTES = 64 << 10 };

struct delivery {
    struct board *board;
    char *folder;
    struct carrier carrier;
    char stray_stream[UUID_SIZE];
    int64_t stray_position, crowd_checked_ms, first_visit_delay_ms;
    bool staying;
    pthread_t thread;

    pthread_mutex_t lock; /* For what follows. */
    pthread_cond_t changed;
    struct spool_mark mark;
    struct text strays;
    size_t stray_count;
    bool due, idle, closing, ended;
    int64_t silent_since_ms; /* Since when it has been trying without success; 0 if it is not. */
    struct ls_error last_failure;
};

/* The lock is held. */
static void make_due(struct delivery *delivery)
{
    delivery->due = true;
    if (delivery->idle)
        pthread_cond_broadcast(&delivery->changed);
}

void delivery_advance(struct delivery *delivery, struct spool_mark mark)
{
    pthread_mutex_lock(&delivery->lock);
    if (mark.length != delivery->mark.length || !text_equal(mark.name, delivery->mark.name))
        make_due(delivery);
    delivery->mark = mark;
    pthread_mutex_unlock(&delivery->lock);
}

void delivery_add_stray(struct delivery *delivery, const struct parcel *parcel)
{
    pthread_mutex_lock(&delivery->lock);
    if (delivery->strays.length <
        STRAY_BYTES + (parcel->priority == SPOOL_NOTICES ? STRAY_NOTICE_BYTES : 0)) {
        text_append(&delivery->strays, parcel->items.data, parcel->items.length);
        delivery->stray_count += parcel->records;
        make_due(delivery);
    }
    pthread_mutex_unlock(&delivery->lock);
}

static void note_progress(void *context)
{
    struct delivery *delivery = context;
    pthread_mutex_lock(&delivery->lock);
    delivery->silent_since_ms = clock_monotonic_ms();
    pthread_mutex_unlock(&delivery->lock);
}

static void note_loss(void *context, const char *reason, const char *message)
{
    const struct delivery *delivery = context;
    board_add_notice(delivery->board, reason, message);
}

static ls_status deliver_strays(struct delivery *delivery, struct ls_error *err)
{
    struct text items = { 0 };
    pthread_mutex_lock(&delivery->lock);
    size_t count = delivery->stray_count;
    if (count > 0)
        text_append(&items, delivery->strays.data, delivery->strays.length);
    pthread_mutex_unlock(&delivery->lock);
    if (count == 0)
        return LS_OK;
    ls_status rc = carrier_deliver_items(&delivery->carrier, delivery->stray_stream, delivery->stray_position,
                                         &items, err);
    if (rc == LS_OK) {
        delivery->stray_position += (int64_t)count;
        pthread_mutex_lock(&delivery->lock);
        text_consume(&delivery->strays, items.length);
        delivery->stray_count -= count;
        pthread_mutex_unlock(&delivery->lock);
    }
    text_free(&items);
    return rc;
}

/* Keeps the connection or gives it up, and returns the pause before the next round. */
static int64_t settle_connection(struct delivery *delivery)
{
    struct store *store = delivery->carrier.store;
    if (!store_is_connected(store))
        return random_backoff_ms(0, CONNECTED_PAUSE_MS, CONNECTED_PAUSE_MS);
    if (!delivery->staying || clock_monotonic_ms() - delivery->crowd_checked_ms >= CROWD_CHECK_MS) {
        int percent;
        struct ls_error ignored;
        delivery->staying = store_connections_used(store, &percent, &ignored) == LS_OK &&
                            percent <= (delivery->staying ? LEAVE_ABOVE : STAY_BELOW);
        delivery->crowd_checked_ms = clock_monotonic_ms();
    }
    if (delivery->staying)
        return random_backoff_ms(0, CONNECTED_PAUSE_MS, CONNECTED_PAUSE_MS);
    store_disconnect(store);
    return CROWDED_LEAST_PAUSE_MS + random_backoff_ms(0, CROWDED_PAUSE_MS, CROWDED_PAUSE_MS);
}

/* Returns the pause before the next try. */
static int64_t note_failure(struct delivery *delivery, int failures, const struct ls_error *failure)
{
    store_disconnect(delivery->carrier.store);
    delivery->staying = false;
    pthread_mutex_lock(&delivery->lock);
    delivery->last_failure = *failure;
    delivery->due = true;
    int64_t silence_ms = clock_monotonic_ms() - delivery->silent_since_ms;
    pthread_mutex_unlock(&delivery->lock);
    if (silence_ms >= QUIET_OUTAGE_MS)
        board_warn(delivery->board, "DatabaseUnavailable", "metrics are waiting in the spool: %s",
                   failure->text);
    return random_backoff_ms(failures, FIRST_RETRY_MS,
                             silence_ms < LONG_OUTAGE_MS ? LONGEST_RETRY_MS : LONG_OUTAGE_RETRY_MS);
}

/* Pauses, and then waits until there is work. Returns whether the agent is ending. */
static bool await_round(struct delivery *delivery, int64_t pause_ms, bool failing, struct spool_mark *mark)
{
    int64_t started_ms = clock_monotonic_ms();
    pthread_mutex_lock(&delivery->lock);
    if (!failing)
        delivery->silent_since_ms = 0;
    bool was_closing = delivery->closing && failing;
    while ((was_closing || !delivery->closing) &&
           clock_wait_until(&delivery->changed, &delivery->lock, started_ms + pause_ms))
        continue;
    delivery->idle = true;
    while (!delivery->due && !delivery->closing)
        pthread_cond_wait(&delivery->changed, &delivery->lock);
    delivery->idle = false;
    for (int64_t turn_ms = clock_monotonic_ms() + delivery->first_visit_delay_ms;
         delivery->first_visit_delay_ms && !delivery->closing &&
         clock_wait_until(&delivery->changed, &delivery->lock, turn_ms);)
        continue;
    delivery->first_visit_delay_ms = 0;
    delivery->due = false;
    if (!failing)
        delivery->silent_since_ms = clock_monotonic_ms();
    *mark = delivery->mark;
    bool closing = delivery->closing;
    pthread_mutex_unlock(&delivery->lock);
    return closing;
}

static void *deliver_all(void *argument)
{
    struct delivery *delivery = argument;
    struct carrier *carrier = &delivery->carrier;
    struct ls_error err;
    ls_status rc = LS_OK;
    int64_t pause_ms = random_backoff_ms(0, CONNECTED_PAUSE_MS, CONNECTED_PAUSE_MS);
    for (int failures = 0;; failures = rc == LS_OK ? 0 : LS_MIN(failures + 1, 16)) {
        struct spool_mark mark;
        bool closing = await_round(delivery, pause_ms, rc != LS_OK, &mark);
        int64_t started_ms = clock_monotonic_ms();
        if ((rc = deliver_strays(delivery, &err)) == LS_OK)
            rc = carrier_deliver(carrier, closing ? NULL : &mark, &err);
        board_set_rejected(delivery->board, carrier->rejected);
        if (closing && (rc == LS_OK || rc == LS_INVALID || store_is_away(carrier->store)))
            break;
        if (rc == LS_OK) /* A long round has left the next one its work. */
            pause_ms = settle_connection(delivery) - (clock_monotonic_ms() - started_ms);
        else
            pause_ms = note_failure(delivery, failures, &err);
        if (closing)
            pause_ms = random_backoff_ms(failures, FINISH_RETRY_MS, 2 * (int64_t)FINISH_RETRY_MS);
    }
    pthread_mutex_lock(&delivery->lock);
    delivery->ended = true;
    TEXT_COPY(delivery->last_failure.text, rc == LS_OK ? "" : err.text);
    pthread_cond_broadcast(&delivery->changed);
    pthread_mutex_unlock(&delivery->lock);
    return NULL;
}

static void delivery_free(struct delivery *delivery)
{
    store_free(delivery->carrier.store);
    text_free(&delivery->strays);
    free(delivery->folder);
    pthread_cond_destroy(&delivery->changed);
    pthread_mutex_destroy(&delivery->lock);
    free(delivery);
}

ls_status delivery_start(const char *database_url, const char *folder, const struct identity *identity,
                         struct board *board, struct delivery **out, struct ls_error *err)
{
    struct delivery *delivery = memory_new(1, sizeof *delivery);
    delivery->board = board;
    delivery->folder = memory_string(folder);
    delivery->carrier = (struct carrier){ .store = store_new(database_url),
                                          .folder = delivery->folder,
                                          .attempt = identity->attempt,
                                          .rank = identity->rank,
                                          .on_progress = note_progress,
                                          .on_loss = note_loss,
                                          .context = delivery };
    random_uuid(delivery->stray_stream);
    delivery->first_visit_delay_ms = (int64_t)identity->rank * FIRST_VISIT_MS_PER_RANK % FIRST_VISIT_MOST_MS;
    pthread_mutex_init(&delivery->lock, NULL);
    pthread_cond_init(&delivery->changed, NULL);
    int failure = pthread_create(&delivery->thread, NULL, deliver_all, delivery);
    if (failure) {
        delivery_free(delivery);
        return ls_fail(err, LS_IO, "start the delivery thread: %s", strerror(failure));
    }
    *out = delivery;
    return LS_OK;
}

ls_status delivery_finish(struct delivery *delivery, struct ls_error *err)
{
    int64_t started_ms = clock_monotonic_ms();
    pthread_mutex_lock(&delivery->lock);
    delivery->closing = true;
    pthread_cond_broadcast(&delivery->changed);
    while (!delivery->ended) {
        int64_t now_ms = clock_monotonic_ms();
        int64_t deadline_ms =
            (delivery->silent_since_ms ? delivery->silent_since_ms : now_ms) + FINISH_SILENCE_MS;
        deadline_ms = LS_MIN(LS_MAX(deadline_ms, started_ms + FINISH_LEAST_MS), started_ms + FINISH_MOST_MS);
        if (now_ms >= deadline_ms)
            break;
        clock_wait_until(&delivery->changed, &delivery->lock, deadline_ms);
    }
    bool done = delivery->ended && !delivery->last_failure.text[0];
    struct ls_error cause = delivery->last_failure;
    pthread_mutex_unlock(&delivery->lock);
    if (!done)
        return ls_fail(err, LS_RETRY, "%s", cause.text[0] ? cause.text : "Postgres did not answer in time");
    pthread_join(delivery->thread, NULL);
    delivery_free(delivery);
    return LS_OK;
}
