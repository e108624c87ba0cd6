#include "operator/maintenance.h"

#include <pthread.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/memory.h"
#include "store/store.h"

enum { FIRST_WAIT_MS = 3000, IDLE_MS = 60000, WARNING_INTERVAL_MS = 600000, SECONDS_A_DAY = 86400 };

struct maintenance {
    pthread_t thread;
    struct store *store;
    int64_t keep_seconds, warned_ms;

    pthread_mutex_t lock;
    pthread_cond_t stopping;
    bool stop;
    int64_t begin_by_ms;
};

/* Returns how long to rest. With more to do, that leaves Postgres half of the time for the agents. */
static int64_t work(struct maintenance *maintenance)
{
    struct ls_error err;
    bool more = false;
    int64_t began_ms = clock_monotonic_ms();
    ls_status rc = store_maintain(maintenance->store, maintenance->keep_seconds, &more, &err);
    if (rc == LS_OK && more)
        return clock_monotonic_ms() - began_ms;
    store_disconnect(maintenance->store);
    bool warned = maintenance->warned_ms && began_ms - maintenance->warned_ms < WARNING_INTERVAL_MS;
    if (rc != LS_OK && !warned) {
        log_warning("retention and other upkeep must wait: %s", err.text);
        maintenance->warned_ms = began_ms;
    }
    return IDLE_MS;
}

static void *serve(void *context)
{
    struct maintenance *maintenance = context;
    int64_t due_ms = clock_monotonic_ms() + FIRST_WAIT_MS; /* The recorder migrates first. */
    pthread_mutex_lock(&maintenance->lock);
    while (!maintenance->stop) {
        if (clock_wait_until(&maintenance->stopping, &maintenance->lock, due_ms))
            continue;
        bool allowed = clock_monotonic_ms() < maintenance->begin_by_ms;
        pthread_mutex_unlock(&maintenance->lock);
        int64_t rest_ms = allowed ? work(maintenance) : IDLE_MS;
        due_ms = clock_monotonic_ms() + rest_ms;
        pthread_mutex_lock(&maintenance->lock);
    }
    pthread_mutex_unlock(&maintenance->lock);
    return NULL;
}

struct maintenance *maintenance_start(const struct settings *settings, int64_t begin_by_ms)
{
    struct maintenance *maintenance = memory_new(1, sizeof *maintenance);
    maintenance->store = store_new(settings->database_url);
    maintenance->keep_seconds = settings->retention_days * SECONDS_A_DAY;
    maintenance->begin_by_ms = begin_by_ms;
    pthread_mutex_init(&maintenance->lock, NULL);
    pthread_cond_init(&maintenance->stopping, NULL);
    if (pthread_create(&maintenance->thread, NULL, serve, maintenance) != 0) {
        log_error("there is no room for a thread");
        abort();
    }
    return maintenance;
}

void maintenance_fence(struct maintenance *maintenance, int64_t begin_by_ms)
{
    pthread_mutex_lock(&maintenance->lock);
    maintenance->begin_by_ms = begin_by_ms;
    pthread_mutex_unlock(&maintenance->lock);
}

void maintenance_stop(struct maintenance *maintenance)
{
    if (!maintenance)
        return;
    pthread_mutex_lock(&maintenance->lock);
    maintenance->stop = true;
    pthread_cond_signal(&maintenance->stopping);
    pthread_mutex_unlock(&maintenance->lock);
    pthread_join(maintenance->thread, NULL);
    store_free(maintenance->store);
    pthread_cond_destroy(&maintenance->stopping);
    pthread_mutex_destroy(&maintenance->lock);
    free(maintenance);
}
