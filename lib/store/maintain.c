/* Deleting runs, and the upkeep that keeps the database small. */
#include "store/connection.h"

/* For a statement that gives one boolean. */
static ls_status ask(struct store *store, const struct statement *statement, bool *answer,
                     struct ls_error *err)
{
    PGresult *result;
    ls_status rc = connection_run(store, statement, &result, err);
    if (rc != LS_OK)
        return rc;
    *answer = text_equal(PQgetvalue(result, 0, 0), "t");
    PQclear(result);
    return LS_OK;
}

static const char has_login_sql[] =
    "SELECT EXISTS (SELECT FROM lockstep_private.runs WHERE uid = $1 AND deleted AND login IS NOT NULL)";

static ls_status purge_slice(struct store *store, const char *run_uid, bool *more, struct ls_error *err)
{
    bool has_login = false;
    ls_status rc = ask(store, STATEMENT(has_login_sql, run_uid), &has_login, err);
    if (rc == LS_OK && has_login)
        rc = store_revoke_run(store, run_uid, err);
    return rc == LS_OK ? ask(store, STATEMENT("SELECT lockstep_private.purge($1)", run_uid), more, err) : rc;
}

ls_status store_delete_run(struct store *store, const char *run_uid, bool even_unfinished,
                           struct ls_error *err)
{
    ls_status rc = connection_run(store,
                                  STATEMENT("SELECT lockstep_private.mark_deleted($1, $2)", run_uid,
                                            even_unfinished ? "true" : "false"),
                                  NULL, err);
    for (bool more = true; rc == LS_OK && more;)
        rc = purge_slice(store, run_uid, &more, err);
    return rc;
}

/* Only a finished run has a finished_at. A thousand years are as good as any longer time, and cannot
 * overflow. */
static const char expire_sql[] =
    "UPDATE lockstep_private.runs SET deleted = true WHERE id = ANY (ARRAY("
    "  SELECT id FROM lockstep_private.live_runs"
    "  WHERE finished_at < now() - make_interval(secs => least($1::float8, 3e10))"
    "  ORDER BY finished_at LIMIT 1 FOR NO KEY UPDATE SKIP LOCKED))";

static const char next_deleted_sql[] =
    "SELECT uid FROM lockstep_private.runs WHERE deleted AND NOT purged ORDER BY id LIMIT 1";

ls_status store_maintain(struct store *store, int64_t keep_seconds, bool *more, struct ls_error *err)
{
    char keep[TEXT_NUMBER_SIZE];
    PGresult *next;
    ls_status rc = LS_OK;
    *more = false;
    if (keep_seconds > 0)
        rc = connection_run(store, STATEMENT(expire_sql, text_from_number(keep, (double)keep_seconds)), NULL,
                            err);
    if (rc == LS_OK)
        rc = connection_run(store, &(struct statement){ .sql = next_deleted_sql }, &next, err);
    if (rc != LS_OK)
        return rc;
    if (PQntuples(next) > 0) {
        rc = purge_slice(store, PQgetvalue(next, 0, 0), more, err);
        *more = rc == LS_OK;
    } else {
        rc = ask(store, &(struct statement){ .sql = "SELECT lockstep_private.sweep_login()" }, more, err);
    }
    PQclear(next);
    return rc;
}
