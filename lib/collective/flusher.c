#include "collective/flusher.h"

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/memory.h"
#include "collective/thread.h"

enum { PAUSE_MS = 50 };

struct flusher {
    int fd;
    pthread_t thread;
    pthread_mutex_t lock;
    pthread_cond_t changed;
    int64_t due_ms; /* 0 while nothing is unsynced. */
    int failure;
    bool stopping;
};

static void *flush_when_due(void *context)
{
    struct flusher *f = context;
    pthread_mutex_lock(&f->lock);
    while (!f->stopping || f->due_ms) {
        if (!f->due_ms) {
            pthread_cond_wait(&f->changed, &f->lock);
        } else if (!f->stopping && clock_monotonic_ms() < f->due_ms) {
            clock_wait_until(&f->changed, &f->lock, f->due_ms);
        } else {
            f->due_ms = 0;
            pthread_mutex_unlock(&f->lock);
            int failure = fdatasync(f->fd) == 0 ? 0 : errno;
            pthread_mutex_lock(&f->lock);
            f->failure = failure ? failure : f->failure;
        }
    }
    pthread_mutex_unlock(&f->lock);
    return NULL;
}

struct flusher *flusher_start(int fd)
{
    struct flusher *f = memory_new(1, sizeof *f);
    *f = (struct flusher){ .fd = fd, .lock = PTHREAD_MUTEX_INITIALIZER, .changed = PTHREAD_COND_INITIALIZER };
    if (thread_start_quiet(&f->thread, flush_when_due, f))
        return f;
    free(f);
    return NULL;
}

void flusher_stop(struct flusher *flusher)
{
    if (!flusher)
        return;
    pthread_mutex_lock(&flusher->lock);
    flusher->stopping = true;
    pthread_cond_signal(&flusher->changed);
    pthread_mutex_unlock(&flusher->lock);
    pthread_join(flusher->thread, NULL);
    free(flusher);
}

bool flusher_note_write(struct flusher *flusher)
{
    pthread_mutex_lock(&flusher->lock);
    if (!flusher->due_ms)
        pthread_cond_signal(&flusher->changed);
    flusher->due_ms = clock_monotonic_ms() + PAUSE_MS;
    int failure = flusher->failure;
    pthread_mutex_unlock(&flusher->lock);
    errno = failure;
    return failure == 0;
}

void flusher_hurry(struct flusher *flusher)
{
    pthread_mutex_lock(&flusher->lock);
    if (flusher->due_ms) {
        flusher->due_ms = 1;
        pthread_cond_signal(&flusher->changed);
    }
    pthread_mutex_unlock(&flusher->lock);
}
