/* The database that commands use: LOCKSTEP_DATABASE_URL, or else a private Postgres in the home folder. */
#pragma once

#include "store/store.h"

/* $LOCKSTEP_HOME, or `lockstep` in the XDG data folder: absolute, and made if missing. The caller frees it.
 */
LS_MUST_USE ls_status home_folder(char **out, struct ls_error *err);

struct database;

/* Starts the private server unless another command has, migrates the schema, and records the local runs whose
 * command was killed. */
LS_MUST_USE ls_status database_open(struct database **out, struct ls_error *err);
/* Accepts NULL. The private server stops when its last user has closed it or died. */
void database_close(struct database *database);

/* Both are borrowed, and are the owner's. */
struct store *database_store(struct database *database);
const char *database_url(const struct database *database);
