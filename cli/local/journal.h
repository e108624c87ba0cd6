/* Writes a local run and its events to the database from a thread, so that an outage holds nothing up. */
#pragma once

#include "run/lifecycle.h"
#include "store/store.h"

struct journal;

/* Uses `store` alone until journal_finish. */
LS_MUST_USE ls_status journal_start(struct store *store, const char *run_uid, struct journal **out,
                                    struct ls_error *err);

/* Queues the run as it now stands, and the decision's events. */
void journal_add(struct journal *journal, const struct run *run, const struct decision *decision);

/* Takes `output` over. */
void journal_add_log(struct journal *journal, int attempt, int rank, char *output);

/* Tries for a limited time to store what is left, and frees the journal. */
LS_MUST_USE ls_status journal_finish(struct journal *journal, struct ls_error *err);
