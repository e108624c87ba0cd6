#include "store/provenance.h"

#include "store/connection.h"

static const char put_sql[] =
    "WITH run AS (SELECT id FROM lockstep_private.runs WHERE uid = $1), added AS ("
    "  INSERT INTO lockstep_private.facts AS f (run_id, attempt, rank, time, kind, name, value)"
    "  SELECT id, $2, $3, now(), 'provenance', $4, $5 FROM run"
    "  ON CONFLICT (run_id, kind, hashtextextended(name, 0), attempt, rank)"
    "  DO UPDATE SET time = excluded.time, value = excluded.value"
    "  WHERE f.value IS DISTINCT FROM excluded.value) "
    "TABLE run";

ls_status store_put_provenance(struct store *store, const char *run_uid, int attempt, int rank,
                               const char *name, const char *value, struct ls_error *err)
{
    char attempt_text[TEXT_NUMBER_SIZE], rank_text[TEXT_NUMBER_SIZE];
    snprintf(attempt_text, sizeof attempt_text, "%d", attempt);
    snprintf(rank_text, sizeof rank_text, "%d", rank);
    PGresult *rows;
    ls_status rc =
        connection_run(store, STATEMENT(put_sql, run_uid, attempt_text, rank_text, name, value), &rows, err);
    if (rc != LS_OK)
        return rc;
    bool stored = PQntuples(rows) > 0;
    PQclear(rows);
    return stored ? LS_OK : ls_fail(err, LS_INVALID, "no run has the UID %s", run_uid);
}
