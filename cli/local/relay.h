/* Passes signals on to a tracked command, so that each reaches it once.
 *
 * The command shares this process's group, which keeps job control and pipelines as they were. A signal to
 * the group therefore reaches it anyway, and one to this process alone does not, but nothing in a signal
 * tells the two apart. A witness does: a third process in the group, which only gets the former. */
#pragma once

#include <signal.h>
#include <stdbool.h>
#include <stdint.h>

struct relay {
    sigset_t signals;
    pid_t witness; /* 0 without one. */
    int channel;
};

/* Blocks the signals, but for those that were ignored. Call it before any thread starts. */
void relay_claim_signals(struct relay *relay);
/* Call it just before the command starts. `argv` is this process's, and stays as it is. */
void relay_start(struct relay *relay, char **argv);

/* Waits for a signal or a child's end. Returns the signal, which `command` has by then, or 0. With `command`
 * 0 it is only taken. */
int relay_wait(struct relay *relay, pid_t command, int64_t timeout_ms);

void relay_stop(struct relay *relay);
