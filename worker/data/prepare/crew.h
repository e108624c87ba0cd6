/* Sharing work among threads, and its results among ranks. */
#pragma once

#include "collective/collective.h"

typedef ls_status crew_task(void *context, size_t number, size_t thread, struct ls_error *err);

/* Does tasks [0, count) on up to `threads` threads, this one among them. `next` is the number of the next
 * task, for processes that share the work, or NULL. Of several failures it gives that of the lowest task. */
LS_MUST_USE ls_status crew_run(crew_task *task, void *context, size_t count, int threads, atomic_size_t *next,
                               struct ls_error *err);

/* Gives every rank all the 8-byte words, each of which only one rank has set. `gang` may be NULL. */
LS_MUST_USE ls_status crew_pool(struct collective *gang, void *words, size_t count, struct ls_error *err);
