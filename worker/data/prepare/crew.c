#include "worker/data/prepare/crew.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "base/memory.h"

struct crew {
    crew_task *task;
    void *context;
    size_t count;
    atomic_size_t *next, members;
    pthread_mutex_t lock;
    atomic_size_t failed; /* The lowest task that has, or SIZE_MAX. */
    ls_status rc;
    struct ls_error *err;
};

static void *work(void *context)
{
    struct crew *crew = context;
    size_t thread = atomic_fetch_add(&crew->members, 1), number;
    struct ls_error err;
    while (crew->failed == SIZE_MAX && (number = atomic_fetch_add(crew->next, 1)) < crew->count) {
        ls_status rc = crew->task(crew->context, number, thread, &err);
        if (rc == LS_OK)
            continue;
        pthread_mutex_lock(&crew->lock);
        if (number < crew->failed) {
            crew->failed = number;
            crew->rc = rc;
            *crew->err = err;
        }
        pthread_mutex_unlock(&crew->lock);
    }
    return NULL;
}

ls_status crew_run(crew_task *task, void *context, size_t count, int threads, atomic_size_t *next,
                   struct ls_error *err)
{
    atomic_size_t own_next = 0;
    struct crew crew = { task,     context, count, next ? next : &own_next, 0, PTHREAD_MUTEX_INITIALIZER,
                         SIZE_MAX, LS_OK,   err };
    size_t wanted = LS_MIN((size_t)threads, count), started = 0;
    pthread_t *others = memory_new(wanted + 1, sizeof *others);
    while (started + 1 < wanted && pthread_create(&others[started], NULL, work, &crew) == 0)
        started++;
    work(&crew);
    while (started > 0)
        pthread_join(others[--started], NULL);
    free(others);
    return crew.rc;
}

/* Doubles add 32-bit halves exactly. */
ls_status crew_pool(struct collective *gang, void *words, size_t count, struct ls_error *err)
{
    enum { HALVES = 4096 };
    uint32_t halves[HALVES];
    double sums[HALVES];
    ls_status rc = LS_OK;
    for (size_t at = 0; gang && collective_size(gang) > 1 && at < 2 * count && rc == LS_OK; at += HALVES) {
        size_t length = LS_MIN(2 * count - at, HALVES);
        memcpy(halves, (char *)words + at * sizeof *halves, length * sizeof *halves);
        for (size_t i = 0; i < length; i++)
            sums[i] = halves[i];
        rc = collective_sum(gang, sums, length, err);
        for (size_t i = 0; i < length; i++)
            halves[i] = (uint32_t)(uint64_t)sums[i];
        memcpy((char *)words + at * sizeof *halves, halves, length * sizeof *halves);
    }
    return rc;
}
