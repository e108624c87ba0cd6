/* What a pod is on a cluster: one rank's worker process and its agent. */
#pragma once

#include <sys/types.h>

#include "base/http_client/http_client.h"
#include "run/environment.h"
#include "run/lifecycle.h"

struct member_setup {
    const struct run *run;
    const char *volume, *data_folder, *exchange_folder;
    const char *database_url; /* The run's own. */
    char gang_secret[GANG_SECRET_SIZE];
    int threads;
};

struct member {
    struct worker_view view;
    pid_t worker, agent; /* 0 once reaped. */
    int agent_input;     /* Closing it tells the agent to finish; then -1. */
    int status_port;
    int64_t kill_at_ms; /* When whatever is left gets SIGKILL; 0 while nothing was asked to end. */
    char *folder, *exit_text;
    struct run_progress progress;
};

/* Also after a failure, the member must be stopped and polled until it is gone. */
LS_MUST_USE ls_status member_start(struct member *member, const struct member_setup *setup, int rank,
                                   struct ls_error *err);

/* Reaps what has ended and updates the view, without waiting. */
void member_poll(struct member *member);
void member_ask_progress(struct member *member, struct http_client *http);

/* Asks it to end, and kills it if it has not within `grace_ms`. */
void member_stop(struct member *member, int64_t grace_ms);
bool member_is_gone(const struct member *member);
void member_free(struct member *member);
