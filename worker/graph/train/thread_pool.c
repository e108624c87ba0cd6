#include "worker/graph/train/thread_pool.h"

#include <stdlib.h>

#include "base/memory.h"
#include "collective/thread.h"
#include "worker/math/kernels.h"

struct open_lot {
    struct lot lot;
    uint64_t begun, finished;
};

struct pool_thread {
    struct thread_pool *pool;
    struct learner *learner;
    pthread_t thread;
    bool started;
};

struct thread_pool {
    struct pool_setup setup;
    struct pool_thread *threads;

    pthread_mutex_t lock; /* For the rest. No thread holds it while it trains. */
    pthread_cond_t has_work;
    struct open_lot lots[POOL_MOST_LOTS];
    size_t added, collected;
    struct tally tally;
    bool closing;
};

static struct open_lot *lot_with_work(struct thread_pool *pool)
{
    for (size_t number = pool->collected; number < pool->added; number++) {
        struct open_lot *open = &pool->lots[number % POOL_MOST_LOTS];
        if (open->begun < open->lot.count)
            return open;
    }
    return NULL;
}

static struct tally train(const struct pool_thread *member, const struct lot *lot, uint64_t index)
{
    const struct graph_rates *rates = member->pool->setup.rates;
    struct edge_batch drawn = window_batch(lot->window, lot->first + index);
    double factor = graph_rates_factor(rates, lot->first_step + (int64_t)index);
    const struct learner_batch batch = {
        .edges = drawn.edges,
        .count = drawn.count,
        .rate = (float)(factor * rates->rate),
        .relation_rate = (float)(factor * rates->relation_rate),
        .seed = drawn.seed,
    };
    return (struct tally){ 1, (int64_t)drawn.count, learner_train(member->learner, &lot->tables, &batch) };
}

static void *work(void *context)
{
    const struct pool_thread *member = context;
    struct thread_pool *pool = member->pool;
    kernels_flush_denormals();
    pthread_mutex_lock(&pool->lock);
    while (!pool->closing) {
        struct open_lot *open = lot_with_work(pool);
        if (!open) {
            pthread_cond_wait(&pool->has_work, &pool->lock);
            continue;
        }
        uint64_t index = open->begun++;
        pthread_mutex_unlock(&pool->lock);
        struct tally done = train(member, &open->lot, index);
        pthread_mutex_lock(&pool->lock);
        tally_add(&pool->tally, done);
        if (++open->finished == open->lot.count)
            wakeup_send(pool->setup.wakeup);
    }
    pthread_mutex_unlock(&pool->lock);
    return NULL;
}

ls_status pool_open(const struct pool_setup *setup, struct thread_pool **out, struct ls_error *err)
{
    struct thread_pool *pool = *out = memory_new(1, sizeof *pool);
    pool->setup = *setup;
    pool->threads = memory_new((size_t)setup->threads, sizeof *pool->threads);
    pthread_mutex_init(&pool->lock, NULL);
    pthread_cond_init(&pool->has_work, NULL);
    ls_status rc = LS_OK;
    for (struct pool_thread *member = pool->threads; rc == LS_OK && member < pool->threads + setup->threads;
         member++) {
        member->pool = pool;
        rc = learner_new(setup->schema, setup->learner, &member->learner, err);
        if (rc == LS_OK && !(member->started = thread_start_quiet(&member->thread, work, member)))
            rc = ls_fail(err, LS_RETRY, "start a training thread: %m");
    }
    return rc;
}

void pool_close(struct thread_pool *pool)
{
    if (!pool)
        return;
    pthread_mutex_lock(&pool->lock);
    pool->closing = true;
    pthread_mutex_unlock(&pool->lock);
    pthread_cond_broadcast(&pool->has_work);
    for (struct pool_thread *member = pool->threads; member < pool->threads + pool->setup.threads; member++) {
        if (member->started)
            pthread_join(member->thread, NULL);
        learner_free(member->learner);
    }
    pthread_cond_destroy(&pool->has_work);
    pthread_mutex_destroy(&pool->lock);
    free(pool->threads);
    free(pool);
}

size_t pool_count_lots(const struct thread_pool *pool)
{
    return pool->added - pool->collected;
}

void pool_add(struct thread_pool *pool, const struct lot *lot)
{
    pthread_mutex_lock(&pool->lock);
    pool->lots[pool->added++ % POOL_MOST_LOTS] = (struct open_lot){ .lot = *lot };
    pthread_mutex_unlock(&pool->lock);
    pthread_cond_broadcast(&pool->has_work);
}

void pool_cut(struct thread_pool *pool)
{
    pthread_mutex_lock(&pool->lock);
    for (size_t i = 0; i < POOL_MOST_LOTS; i++)
        pool->lots[i].lot.count = pool->lots[i].begun;
    pthread_mutex_unlock(&pool->lock);
}

const struct lot *pool_collect(struct thread_pool *pool)
{
    const struct open_lot *oldest = &pool->lots[pool->collected % POOL_MOST_LOTS];
    pthread_mutex_lock(&pool->lock);
    bool over = pool->collected < pool->added && oldest->finished == oldest->lot.count;
    pool->collected += over;
    pthread_mutex_unlock(&pool->lock);
    return over ? &oldest->lot : NULL;
}

void pool_add_to_tally(struct thread_pool *pool, struct tally *tally)
{
    pthread_mutex_lock(&pool->lock);
    tally_add(tally, pool->tally);
    pool->tally = (struct tally){ 0 };
    pthread_mutex_unlock(&pool->lock);
}
