/* Syncs a file in the background once writes to it have paused.
 *
 * GlusterFS may hold back even a direct write, but seldom does, and a sync after each would double the time
 * of a small round. A writer that goes off to compute must still not leave its readers waiting. */
#pragma once

#include <stdbool.h>

struct flusher;

/* NULL if no thread can be started. `fd` outlives it. */
struct flusher *flusher_start(int fd);
/* Accepts NULL. Syncs what is left. */
void flusher_stop(struct flusher *flusher);

/* Call it after each write. False, with errno, if a sync has failed. */
bool flusher_note_write(struct flusher *flusher);
/* Asks for a sync now, without waiting for it. */
void flusher_hurry(struct flusher *flusher);
