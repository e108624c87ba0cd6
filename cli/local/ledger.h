/* Local runs in the home folder, which is to them what the API server is on a cluster.
 *
 *   runs/NAME/UID/run.json   the resource, with its status
 *   running/UID              names that folder. It is locked while a command carries the run out, and stays
 * until the database has the outcome
 */
#pragma once

#include "run/run.h"
#include "store/store.h"

#define LEDGER_DATA_FOLDER "lockstep.dev/data-folder" /* An annotation: where relative paths start. */

LS_MUST_USE ls_status ledger_save(const char *home, const struct run *run, struct ls_error *err);
/* The caller deletes *resource. */
LS_MUST_USE ls_status ledger_load(const char *home, const char *name, const char *uid, cJSON **resource,
                                  struct ls_error *err);

/* LS_INVALID if another command has the run. */
LS_MUST_USE ls_status ledger_claim(const char *home, const struct run *run, int *lock, struct ls_error *err);
void ledger_release(const char *home, const char *uid, int lock, bool recorded);

/* Where an attempt's ranks meet. The caller frees it. */
char *ledger_exchange_folder(const char *home, const struct run *run);

/* Ends, records and cleans up after the runs whose command was killed. It does what it can, and says nothing.
 */
void ledger_sweep(const char *home, struct store *store);
