#include "agent/outbox.h"

#include <stdlib.h>

#include "base/clock.h"
#include "base/memory.h"

enum { BATCH_BYTES = 512 << 10, CLOSED_PAUSE_MS = 100 };

struct outbox {
    pthread_mutex_t lock;
    pthread_cond_t changed;
    size_t limit_bytes, sealed_bytes;
    int64_t linger_ms, due_ms, last_sequence;
    struct store_batch open;
    struct sealed_batch *oldest, *newest;
    bool closed;
};

struct outbox *outbox_new(size_t limit_bytes, int64_t linger_ms)
{
    struct outbox *outbox = memory_new(1, sizeof *outbox);
    pthread_mutex_init(&outbox->lock, NULL);
    pthread_cond_init(&outbox->changed, NULL);
    outbox->limit_bytes = limit_bytes;
    outbox->linger_ms = linger_ms;
    return outbox;
}

void outbox_free(struct outbox *outbox)
{
    if (!outbox)
        return;
    while (outbox->oldest)
        outbox_remove_oldest(outbox);
    store_batch_free(&outbox->open);
    pthread_cond_destroy(&outbox->changed);
    pthread_mutex_destroy(&outbox->lock);
    free(outbox);
}

static void seal(struct outbox *outbox)
{
    struct sealed_batch *batch = memory_new(1, sizeof *batch);
    *batch = (struct sealed_batch){ .content = outbox->open, .sequence = ++outbox->last_sequence };
    outbox->open = (struct store_batch){ 0 };
    outbox->sealed_bytes += store_batch_bytes(&batch->content);
    *(outbox->oldest ? &outbox->newest->next : &outbox->oldest) = batch;
    outbox->newest = batch;
    pthread_cond_signal(&outbox->changed);
}

/* The batch to add one item to. The lock is held. */
static struct store_batch *open_batch(struct outbox *outbox)
{
    if (store_batch_bytes(&outbox->open) >= BATCH_BYTES)
        seal(outbox);
    if (store_batch_bytes(&outbox->open) == 0) {
        outbox->due_ms = clock_monotonic_ms() + outbox->linger_ms;
        pthread_cond_signal(&outbox->changed);
    }
    return &outbox->open;
}

/* On true the caller holds the lock. */
static bool lock_if_below(struct outbox *outbox, size_t limit_bytes)
{
    pthread_mutex_lock(&outbox->lock);
    if (outbox->sealed_bytes + store_batch_bytes(&outbox->open) < limit_bytes)
        return true;
    pthread_mutex_unlock(&outbox->lock);
    return false;
}

bool outbox_add(struct outbox *outbox, const struct report *report)
{
    const struct points *points = &report->points;
    /* The last request that is let in may overshoot, by at most about a third of the limit. */
    if (!lock_if_below(outbox, outbox->limit_bytes / (points->count ? 2 : 1)))
        return false;
    for (size_t i = 0; i < points->count; i++) {
        const struct point *point = &points->items[i];
        store_batch_add_point(open_batch(outbox), points->names.data + point->name, point->step,
                              point->time_us, point->value);
    }
    if (report->records.length)
        store_batch_add_records(open_batch(outbox), report->records.data, report->records.length);
    pthread_mutex_unlock(&outbox->lock);
    return true;
}

bool outbox_add_records(struct outbox *outbox, struct text *records)
{
    bool added = outbox_add(outbox, &(struct report){ .records = *records });
    text_free(records);
    return added;
}

const struct sealed_batch *outbox_oldest(struct outbox *outbox)
{
    pthread_mutex_lock(&outbox->lock);
    while (!outbox->oldest) {
        bool empty = store_batch_bytes(&outbox->open) == 0;
        if (empty && outbox->closed)
            break;
        if (empty)
            pthread_cond_wait(&outbox->changed, &outbox->lock);
        else if (outbox->closed || clock_monotonic_ms() >= outbox->due_ms)
            seal(outbox);
        else
            clock_wait_until(&outbox->changed, &outbox->lock, outbox->due_ms);
    }
    const struct sealed_batch *oldest = outbox->oldest;
    pthread_mutex_unlock(&outbox->lock);
    return oldest;
}

void outbox_remove_oldest(struct outbox *outbox)
{
    pthread_mutex_lock(&outbox->lock);
    struct sealed_batch *batch = outbox->oldest;
    outbox->oldest = batch->next;
    outbox->sealed_bytes -= store_batch_bytes(&batch->content);
    pthread_mutex_unlock(&outbox->lock);
    store_batch_free(&batch->content);
    free(batch);
}

void outbox_pause(struct outbox *outbox, int64_t duration_ms)
{
    int64_t started_ms = clock_monotonic_ms();
    pthread_mutex_lock(&outbox->lock);
    while (clock_wait_until(&outbox->changed, &outbox->lock,
                            started_ms + (outbox->closed ? CLOSED_PAUSE_MS : duration_ms)))
        continue;
    pthread_mutex_unlock(&outbox->lock);
}

void outbox_close(struct outbox *outbox)
{
    pthread_mutex_lock(&outbox->lock);
    outbox->closed = true;
    pthread_cond_signal(&outbox->changed);
    pthread_mutex_unlock(&outbox->lock);
}

size_t outbox_count(struct outbox *outbox)
{
    pthread_mutex_lock(&outbox->lock);
    size_t count = outbox->open.point_count + outbox->open.record_count;
    for (const struct sealed_batch *batch = outbox->oldest; batch; batch = batch->next)
        count += batch->content.point_count + batch->content.record_count;
    pthread_mutex_unlock(&outbox->lock);
    return count;
}
