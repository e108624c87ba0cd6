/* Jobs in child processes, for a library that a damaged file can crash or hang. A fork copies locks that
 * other threads hold, so one process is forked early, and that one forks a child for each job. Each of them
 * ends by itself once its socket is closed, and so never outlives this process. */
#pragma once

#include <stdatomic.h>
#include <stdint.h>
#include <sys/types.h>

#include "base/error.h"

struct sandbox {
    int control;
    pid_t forker;
};

/* Runs in the child, which sees memory as it was at sandbox_start. */
typedef ls_status sandbox_job(const void *context, int socket, struct ls_error *err);

/* No other thread may be within the library meanwhile. */
LS_MUST_USE ls_status sandbox_start(sandbox_job *job, const void *context, struct sandbox *out,
                                    struct ls_error *err);
void sandbox_stop(struct sandbox *sandbox);
/* Starts a job, from any thread. Closing *socket ends it. */
LS_MUST_USE ls_status sandbox_connect(const struct sandbox *sandbox, int *socket, struct ls_error *err);

/* A message is a length and that many bytes. An empty one only shows that the sender is at work. */
LS_MUST_USE ls_status sandbox_send(int socket, const void *data, size_t length, struct ls_error *err);
/* Waits for the next message, whose length is 0 once the job has succeeded. A job's failure, crash or long
 * silence is an error. `ticks` may be NULL. */
LS_MUST_USE ls_status sandbox_await(int socket, atomic_llong *ticks, size_t *length, struct ls_error *err);
LS_MUST_USE ls_status sandbox_receive(int socket, void *data, size_t length, struct ls_error *err);
