#include "agent/delivery.h"

#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "base/memory.h"
#include "base/random.h"

/* A login is often refused for a moment, since pods start before their role is made. */
enum { QUIET_OUTAGE_MS = 15000, FIRST_PAUSE_MS = 100, LONGEST_PAUSE_MS = 4000 };

struct delivery {
    struct outbox *outbox;
    struct board *board;
    struct store *store;
    struct store_span span;
    char stream_key[UUID_SIZE]; /* New in each process, because its numbers start again. */
    pthread_t thread;
    pthread_mutex_t lock; /* For what follows. */
    pthread_cond_t ended;
    bool done;
    struct ls_error last_failure;
};

static void note_failure(struct delivery *delivery, const struct ls_error *failure)
{
    pthread_mutex_lock(&delivery->lock);
    delivery->last_failure = *failure;
    pthread_mutex_unlock(&delivery->lock);
}

/* Returns once the batch is stored, or can never be. */
static void deliver(struct delivery *delivery, const struct sealed_batch *batch)
{
    int64_t started_ms = clock_monotonic_ms();
    struct ls_error err;
    ls_status rc;
    for (int failures = 0;; failures = LS_MIN(failures + 1, 16)) {
        int64_t position;
        delivery->span.after = batch->sequence - 1;
        delivery->span.through = batch->sequence;
        rc = store_ingest(delivery->store, &delivery->span, &batch->content, &position, &err);
        if (rc == LS_OK || rc == LS_INVALID)
            break;
        note_failure(delivery, &err);
        if (clock_monotonic_ms() - started_ms >= QUIET_OUTAGE_MS)
            board_warn(delivery->board, "DatabaseUnavailable", "metrics are waiting in memory: %s", err.text);
        outbox_pause(delivery->outbox, random_backoff_ms(failures, FIRST_PAUSE_MS, LONGEST_PAUSE_MS));
    }
    note_failure(delivery, &(struct ls_error){ "" });
    if (rc == LS_INVALID)
        board_warn(delivery->board, "MetricsRejected", "a batch of %zu reports was dropped: %s",
                   batch->content.point_count + batch->content.record_count, err.text);
}

static void *deliver_all(void *argument)
{
    struct delivery *delivery = argument;
    for (const struct sealed_batch *batch; (batch = outbox_oldest(delivery->outbox));) {
        deliver(delivery, batch);
        outbox_remove_oldest(delivery->outbox);
    }
    pthread_mutex_lock(&delivery->lock);
    delivery->done = true;
    pthread_cond_signal(&delivery->ended);
    pthread_mutex_unlock(&delivery->lock);
    return NULL;
}

static void delivery_free(struct delivery *delivery)
{
    store_free(delivery->store);
    pthread_cond_destroy(&delivery->ended);
    pthread_mutex_destroy(&delivery->lock);
    free(delivery);
}

ls_status delivery_start(const char *database_url, const struct identity *identity, struct outbox *outbox,
                         struct board *board, struct delivery **out, struct ls_error *err)
{
    struct delivery *delivery = memory_new(1, sizeof *delivery);
    delivery->outbox = outbox;
    delivery->board = board;
    delivery->store = store_new(database_url);
    random_uuid(delivery->stream_key);
    delivery->span = (struct store_span){ .stream = delivery->stream_key,
                                          .attempt = identity->attempt,
                                          .rank = identity->rank };
    pthread_mutex_init(&delivery->lock, NULL);
    pthread_cond_init(&delivery->ended, NULL);
    int failure = pthread_create(&delivery->thread, NULL, deliver_all, delivery);
    if (failure) {
        delivery_free(delivery);
        return ls_fail(err, LS_IO, "start the delivery thread: %s", strerror(failure));
    }
    *out = delivery;
    return LS_OK;
}

ls_status delivery_finish(struct delivery *delivery, int64_t timeout_ms, struct ls_error *err)
{
    int64_t deadline_ms = clock_monotonic_ms() + timeout_ms;
    outbox_close(delivery->outbox);
    pthread_mutex_lock(&delivery->lock);
    while (!delivery->done && clock_wait_until(&delivery->ended, &delivery->lock, deadline_ms))
        continue;
    bool done = delivery->done;
    struct ls_error cause = delivery->last_failure;
    pthread_mutex_unlock(&delivery->lock);
    if (!done)
        return ls_fail(err, LS_RETRY, "%zu reports were not delivered: %s", outbox_count(delivery->outbox),
                       cause.text[0] ? cause.text : "Postgres did not answer in time");
    pthread_join(delivery->thread, NULL);
    delivery_free(delivery);
    return LS_OK;
}
