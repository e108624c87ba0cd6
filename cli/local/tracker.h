/* Watches one command of `lockstep track`: what the supervisor is to a gang, without restarts or deadlines.
 */
#pragma once

#include "cli/local/member.h"
#include "cli/local/recorder.h"
#include "cli/local/relay.h"

/* How `lockstep track` must end to look like the command. */
struct tracked_end {
    int status;
    int signal; /* 0 unless one ended it. */
};

/* Returns when the command and its agent are gone, and the run has its outcome. */
struct tracked_end tracker_run(struct run *run, const struct launch_setup *setup, struct recorder *recorder,
                               struct relay *relay);
