#include "worker/data/fetch/beat.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/files.h"
#include "base/memory.h"

enum { BEATS_PER_PATIENCE = 10, HUNG_PATIENCES = 6 };

struct beat {
    char *path;
    int64_t patience_ms, count;
    const atomic_llong *active_ms;
    atomic_bool lost;
    pthread_t thread;
    pthread_mutex_t lock;
    pthread_cond_t wake;
    bool stopping;
};

/* Both sides open the file anew each time: that is when NFS flushes and revalidates. */
static bool write_beat(struct beat *beat)
{
    char line[48];
    int length =
        snprintf(line, sizeof line, "%lld %lld\n", (long long)beat->patience_ms, (long long)++beat->count);
    int fd = open(beat->path, O_WRONLY | O_CREAT | O_CLOEXEC, 0666);
    if (fd < 0)
        return false;
    bool written = file_write_all(fd, line, (size_t)length);
    return close(fd) == 0 && written;
}

static void *keep_beating(void *context)
{
    struct beat *beat = context;
    pthread_mutex_lock(&beat->lock);
    while (!beat->stopping) {
        int64_t now_ms = clock_monotonic_ms();
        if (clock_wait_until(&beat->wake, &beat->lock, now_ms + beat->patience_ms / BEATS_PER_PATIENCE))
            continue;
        bool hung =
            beat->active_ms && now_ms - atomic_load(beat->active_ms) > HUNG_PATIENCES * beat->patience_ms;
        if (!hung && !write_beat(beat) && (errno == ENOENT || errno == ESTALE))
            atomic_store(&beat->lost, true);
    }
    pthread_mutex_unlock(&beat->lock);
    return NULL;
}

struct beat *beat_start(const char *path, int64_t patience_ms, const atomic_llong *active_ms)
{
    struct beat *beat = memory_new(1, sizeof *beat);
    beat->path = memory_string(path);
    beat->patience_ms = patience_ms;
    beat->active_ms = active_ms;
    pthread_mutex_init(&beat->lock, NULL);
    pthread_cond_init(&beat->wake, NULL);
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    int code = write_beat(beat) ? pthread_create(&beat->thread, NULL, keep_beating, beat) : errno;
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (code == 0)
        return beat;
    unlink(path);
    free(beat->path);
    free(beat);
    errno = code;
    return NULL;
}

bool beat_is_lost(const struct beat *beat)
{
    return atomic_load(&beat->lost);
}

void beat_stop(struct beat *beat)
{
    if (!beat)
        return;
    pthread_mutex_lock(&beat->lock);
    beat->stopping = true;
    pthread_cond_signal(&beat->wake);
    pthread_mutex_unlock(&beat->lock);
    pthread_join(beat->thread, NULL);
    unlink(beat->path);
    free(beat->path);
    free(beat);
}

enum beat_verdict beat_look(struct beat_watch *watch, const char *path, int64_t patience_ms)
{
    /* Taken before the read, so that a watcher that is itself held up blames nobody. */
    int64_t now_ms = clock_monotonic_ms();
    char line[sizeof watch->seen] = "";
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd >= 0) {
        if (read(fd, line, sizeof line - 1) < 0)
            line[0] = '\0';
        close(fd);
    }
    bool first = watch->since_ms == 0;
    if (first || strcmp(line, watch->seen) != 0) {
        memcpy(watch->seen, line, sizeof line);
        watch->since_ms = clock_monotonic_ms();
        return first || !*line ? BEAT_UNSURE : BEAT_ALIVE;
    }
    int64_t stated_ms = strtoll(line, NULL, 10);
    return now_ms - watch->since_ms > (stated_ms > 0 ? stated_ms : patience_ms) ? BEAT_DEAD : BEAT_UNSURE;
}
