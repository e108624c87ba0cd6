/* Carries the lifecycle's decisions out on local processes, as the operator does on pods. */
#pragma once

#include "cli/local/member.h"
#include "cli/local/recorder.h"

/* Blocks the signals that the supervisor waits for. Call it before any thread starts. */
void supervisor_claim_signals(void);

/* Whether a signal to stop is waiting, now that they are blocked. */
bool supervisor_is_told_to_stop(void);

/* Returns when the run has ended or is suspended, and every process is gone. `setup` needs nothing that is
 * for each attempt. With `reopen`, the run had stopped before. True if a signal asked it to stop. */
bool supervisor_run(struct run *run, const struct launch_setup *setup, struct recorder *recorder,
                    bool reopen);
