/* Carries the lifecycle's decisions out on local processes, as the operator does on pods. */
#pragma once

#include "cli/local/journal.h"
#include "cli/local/member.h"

/* Blocks the signals that the supervisor waits for. Call it before any thread starts. */
void supervisor_claim_signals(void);

/* Returns when run->status is final and every process is gone. `setup` needs no exchange folder or threads.
 */
void supervisor_run(struct run *run, const struct member_setup *setup, struct journal *journal);
