/* Child processes. Arguments are never passed through a shell. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include "base/error.h"
#include "base/json.h"

/* For a stream: 0 keeps this process's own, PROCESS_NULL is /dev/null, and anything else is a descriptor. */
enum { PROCESS_NULL = -1 };

struct process_options {
    const char *const *argv;  /* Ends with NULL. argv[0] is looked up in PATH. */
    const cJSON *environment; /* Names and values, over this process's own; null removes a name. */
    const char *folder;
    int input, output, errors;
    bool own_session;  /* Out of reach of the terminal's Ctrl-C; its id is also its group's. */
    bool keep_ignored; /* Signals that this process ignores stay so, as under nohup. SIGPIPE never does. */
    int orphan_signal; /* Sent to it when the starting thread ends. */
    bool change_user;  /* Needs root. */
    uid_t uid;
    gid_t gid;
};

/* LS_INVALID when the program cannot be run. The caller must reap *pid. */
LS_MUST_USE ls_status process_start(const struct process_options *options, pid_t *pid, struct ls_error *err);

/* Reaps the child if it ends within `timeout_ms`, which may be 0. *code is its exit status, or 128 plus the
 * signal that ended it. */
bool process_wait(pid_t pid, int64_t timeout_ms, int *code);

/* Sends `signal`, then SIGKILL after `grace_ms`, and reaps. Returns the code of process_wait. */
int process_stop(pid_t pid, int signal, int64_t grace_ms);

/* The path of the program `name` in this program's folder. The caller frees it. */
char *process_sibling(const char *name);
