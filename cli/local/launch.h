/* Starts a rank's two processes, with what Kubernetes would give their containers. */
#pragma once

#include <sys/types.h>

#include "run/environment.h"

struct launch_setup {
    const struct run *run;
    const char *volume, *data_folder, *work_folder;
    const char *database_url;   /* The run's own. */
    const char *const *tracked; /* The command of `lockstep track`, in place of a worker; or NULL. */

    /* For each attempt: */
    char *exchange_folder;
    char gang_secret[GANG_SECRET_SIZE];
    int master_port, threads;
};

struct agent_process {
    pid_t pid; /* 0 once reaped. */
    int input; /* Closing it tells the agent to finish; then -1. */
    int metrics_port, status_port;
};

/* `folder` is the attempt's. An agent that is started again keeps agent->metrics_port. */
LS_MUST_USE ls_status launch_agent(const struct launch_setup *setup, const char *folder, int rank,
                                   struct agent_process *agent, struct ls_error *err);
LS_MUST_USE ls_status launch_worker(const struct launch_setup *setup, const char *folder, int rank,
                                    int metrics_port, pid_t *pid, struct ls_error *err);

/* Starts setup->tracked in this process's own folder, group and streams. */
LS_MUST_USE ls_status launch_tracked(const struct launch_setup *setup, const char *folder, int metrics_port,
                                     pid_t *pid, struct ls_error *err);

/* Appends a worker's output from `from` on, or its last `limit` bytes if there is more. Returns where it
 * ends. */
off_t launch_read_output(const char *folder, int rank, off_t from, size_t limit, struct text *out);

/* Such as FOLDER/worker-0.log. The caller frees it. */
char *launch_file(const char *folder, const char *role, int rank, const char *ending);

/* A loopback port that was free a moment ago, or 0. */
int launch_free_port(void);

/* Kills what a worker left behind in sessions of its own, as torchrun does. A pod's end would. -1 means any.
 */
void launch_kill_strays(const char *run_uid, int attempt, int rank);

/* Waits for the agents of a command that was killed, which end by themselves, and kills those that are late.
 */
void launch_await_agents(const char *run_uid, int64_t timeout_ms);
