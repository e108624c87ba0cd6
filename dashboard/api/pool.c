#include "dashboard/api/pool.h"

#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "base/memory.h"
#include "dashboard/api/answer.h"

enum { IDLE_MS = 5 * 60000 };

struct hand {
    struct pool *pool;
    struct store *store;
    pthread_t thread;
    pthread_cond_t wake;
    bool idle;
};

struct pool {
    const struct pool_limits *limits;
    struct hand *hands;
    size_t started;
    pthread_mutex_t lock; /* For what follows, and `idle`. */
    struct request *first, *last;
    size_t requests;
    bool stopping;
};

static bool is_abandoned(void *request)
{
    return http_stream_is_gone(((struct request *)request)->stream);
}

/* NULL when the pool stops. A connection that has long been idle gives up its slot. */
static struct request *await_request(struct hand *hand)
{
    struct pool *pool = hand->pool;
    pthread_mutex_lock(&pool->lock);
    while (!pool->first && !pool->stopping) {
        hand->idle = true;
        if (!clock_wait_until(&hand->wake, &pool->lock, clock_monotonic_ms() + IDLE_MS))
            store_disconnect(hand->store);
    }
    hand->idle = false;
    struct request *request = pool->first;
    if (request)
        pool->first = request->next;
    pthread_mutex_unlock(&pool->lock);
    return request;
}

static void *work(void *argument)
{
    struct hand *hand = argument;
    for (struct request *request; (request = await_request(hand));) {
        store_abandon_when(hand->store, is_abandoned, request);
        if (is_abandoned(request) || clock_monotonic_ms() >= request->deadline_ms)
            answer_refuse(request, 503, "the request waited too long for the database");
        else
            answer_request(hand->store, request);
        request_free(request);
        pthread_mutex_lock(&hand->pool->lock);
        hand->pool->requests--;
        pthread_mutex_unlock(&hand->pool->lock);
    }
    return NULL;
}

ls_status pool_start(const char *database_url, const struct pool_limits *limits, struct pool **out,
                     struct ls_error *err)
{
    struct pool *pool = *out = memory_new(1, sizeof *pool);
    pool->limits = limits;
    pool->hands = memory_new(limits->threads, sizeof *pool->hands);
    pthread_mutex_init(&pool->lock, NULL);
    for (; pool->started < limits->threads; pool->started++) {
        struct hand *hand = &pool->hands[pool->started];
        *hand =
            (struct hand){ .pool = pool, .store = store_new(database_url), .wake = PTHREAD_COND_INITIALIZER };
        int failure = pthread_create(&hand->thread, NULL, work, hand);
        if (failure) {
            store_free(hand->store);
            return ls_fail(err, LS_IO, "start a thread for queries: %s", strerror(failure));
        }
    }
    return LS_OK;
}

/* Always the first that is idle, so that a light load needs few connections, and finds their plans made. */
static void wake_one(struct pool *pool)
{
    for (size_t i = 0; i < pool->started; i++) {
        if (pool->hands[i].idle) {
            pool->hands[i].idle = false;
            pthread_cond_signal(&pool->hands[i].wake);
            return;
        }
    }
}

void pool_submit(struct pool *pool, struct request *request)
{
    request->deadline_ms = clock_monotonic_ms() + pool->limits->timeout_ms;
    pthread_mutex_lock(&pool->lock);
    bool fits = pool->requests < pool->limits->requests;
    if (fits) {
        *(pool->first ? &pool->last->next : &pool->first) = request;
        pool->last = request;
        pool->requests++;
        wake_one(pool);
    }
    pthread_mutex_unlock(&pool->lock);
    if (!fits) {
        answer_refuse(request, 503, pool->limits->full);
        request_free(request);
    }
}

void pool_free(struct pool *pool)
{
    if (!pool)
        return;
    pthread_mutex_lock(&pool->lock);
    pool->stopping = true;
    for (size_t i = 0; i < pool->started; i++)
        wake_one(pool);
    pthread_mutex_unlock(&pool->lock);
    for (size_t i = 0; i < pool->started; i++) {
        pthread_join(pool->hands[i].thread, NULL);
        store_free(pool->hands[i].store);
    }
    pthread_mutex_destroy(&pool->lock);
    free(pool->hands);
    free(pool);
}
