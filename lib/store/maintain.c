/* Deleting runs, and the upkeep that keeps the database small. */
#include "store/connection.h"

ls_status store_delete_run(struct store *store, const char *run_uid, bool even_unfinished,
                           struct ls_error *err)
{
    return connection_run(
        store,
        STATEMENT("SELECT lockstep_private.delete_run($1, $2)", run_uid, even_unfinished ? "true" : "false"),
        NULL, err);
}

static const char expire_sql[] =
    "SELECT lockstep_private.delete_run(uid, false) FROM (SELECT uid FROM lockstep_private.runs"
    "  WHERE $1::float8 > 0 AND extract(epoch FROM now() - finished_at) > $1::float8 LIMIT 1) AS expired";

ls_status store_maintain(struct store *store, int64_t keep_seconds, bool *more, struct ls_error *err)
{
    char keep[TEXT_NUMBER_SIZE];
    PGresult *result;
    *more = false;
    ls_status rc = connection_run(store, STATEMENT(expire_sql, text_from_number(keep, (double)keep_seconds)),
                                  &result, err);
    if (rc != LS_OK)
        return rc;
    *more = PQntuples(result) > 0;
    PQclear(result);
    return LS_OK;
}
