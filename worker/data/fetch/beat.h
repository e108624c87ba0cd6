/* Signs of life on a shared volume. A thread rewrites a small file, and a watcher times the changes with
 * its own clock, so that no two machines' clocks are ever compared. */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

struct beat;

/* NULL, with errno, if the file cannot be written. With `active_ms`, a monotonic time, the beat stops while
 * that lies long in the past: a thread that hangs must not be vouched for. */
struct beat *beat_start(const char *path, int64_t patience_ms, const atomic_llong *active_ms);
/* Whether the file's folder was found gone. */
bool beat_is_lost(const struct beat *beat);
/* Removes the file. Accepts NULL. */
void beat_stop(struct beat *beat);

/* Starts as { 0 }. */
struct beat_watch {
    char seen[48];
    int64_t since_ms;
};
enum beat_verdict { BEAT_UNSURE, BEAT_ALIVE, BEAT_DEAD };

/* The patience that counts is the one that the writer stated, and without a file `patience_ms`. */
enum beat_verdict beat_look(struct beat_watch *watch, const char *path, int64_t patience_ms);
