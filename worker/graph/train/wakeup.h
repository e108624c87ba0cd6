/* How helper threads wake the one that directs them. A wakeup is kept until it is heard. */
#pragma once

#include "base/clock.h"

struct wakeup {
    pthread_mutex_t lock;
    pthread_cond_t sent;
    bool unheard;
};

#define WAKEUP_INITIALIZER \
    { \
        PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER, false \
    }

static inline void wakeup_send(struct wakeup *wakeup)
{
    pthread_mutex_lock(&wakeup->lock);
    wakeup->unheard = true;
    pthread_mutex_unlock(&wakeup->lock);
    pthread_cond_signal(&wakeup->sent);
}

static inline void wakeup_await(struct wakeup *wakeup, int64_t deadline_ms)
{
    pthread_mutex_lock(&wakeup->lock);
    while (!wakeup->unheard && clock_wait_until(&wakeup->sent, &wakeup->lock, deadline_ms))
        continue;
    wakeup->unheard = false;
    pthread_mutex_unlock(&wakeup->lock);
}
