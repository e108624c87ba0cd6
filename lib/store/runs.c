/* What the owner writes: runs, their events, logs and logins. */
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "base/memory.h"
#include "store/connection.h"

static const char put_run_sql[] =
    "INSERT INTO lockstep_private.runs AS r"
    "  (uid, namespace, name, labels, spec, workers, created_at, phase, started_at, finished_at, status) "
    "SELECT uid, namespace, name, coalesce(labels, '{}'), coalesce(spec, '{}'), workers,"
    "  coalesce(\"createdAt\", now()), coalesce(status ->> 'phase', 'Pending'),"
    "  (status ->> 'startedAt')::timestamptz, "
    "  CASE WHEN status ->> 'phase' IN ('Succeeded', 'Failed') THEN (status ->> 'finishedAt')::timestamptz "
    "END,"
    "  coalesce(status, '{}') "
    "FROM jsonb_to_record($1) AS given (uid text, namespace text, name text, labels jsonb, spec jsonb,"
    "  workers integer, \"createdAt\" timestamptz, status jsonb) "
    "WHERE NOT EXISTS (SELECT FROM lockstep_private.deleted_runs d WHERE d.uid = given.uid) "
    "ON CONFLICT (uid) DO UPDATE SET labels = excluded.labels, spec = excluded.spec,"
    "  workers = excluded.workers, phase = excluded.phase, started_at = excluded.started_at,"
    "  finished_at = excluded.finished_at, status = excluded.status "
    "WHERE coalesce((excluded.status -> 'attempt')::integer, 0) - coalesce((r.status -> 'attempt')::integer, "
    "0)"
    "  >= CASE WHEN r.phase IN ('Succeeded', 'Failed') AND r.phase <> excluded.phase THEN 1 ELSE 0 END";

static const char get_run_sql[] =
    "SELECT json_build_object('uid', uid, 'namespace', namespace, 'name', name, 'labels', labels,"
    "  'spec', spec, 'workers', workers, 'status', status,"
    "  'createdAt', to_char(created_at AT TIME ZONE 'UTC', 'YYYY-MM-DD\"T\"HH24:MI:SS.MS\"Z\"')) "
    "FROM lockstep_private.runs WHERE uid = $1";

static const char put_log_sql[] =
    "WITH run AS (SELECT id FROM lockstep_private.runs WHERE uid = $1), added AS ("
    "  INSERT INTO lockstep_private.logs SELECT id, $2, $3, now(), $4::text FROM run WHERE $4 <> ''"
    "  ON CONFLICT (run_id, attempt, rank) DO UPDATE SET time = excluded.time, text = excluded.text) "
    "TABLE run";

static const char add_event_sql[] =
    "WITH run AS (SELECT id FROM lockstep_private.runs WHERE uid = $1), added AS ("
    "  INSERT INTO lockstep_private.events (run_id, key, time, warning, reason, message)"
    "  SELECT id, $2, $3, $4, $5, coalesce($6, '') FROM run ON CONFLICT DO NOTHING) "
    "TABLE run";

ls_status store_put_run(struct store *store, const cJSON *record, struct ls_error *err)
{
    char *document = json_print(record);
    ls_status rc = connection_run(store, STATEMENT(put_run_sql, document), NULL, err);
    free(document);
    return rc;
}

/* For a statement about the run $1 that gives a row if there is such a run. `result` may be NULL. */
static ls_status run_for_stored(struct store *store, const struct statement *statement, PGresult **result,
                                struct ls_error *err)
{
    PGresult *rows;
    ls_status rc = connection_run(store, statement, &rows, err);
    if (rc != LS_OK)
        return rc;
    if (PQntuples(rows) == 0)
        rc = ls_fail(err, LS_INVALID, "no run has the UID %s", statement->values[0]);
    if (rc == LS_OK && result)
        *result = rows;
    else
        PQclear(rows);
    return rc;
}

ls_status store_get_run(struct store *store, const char *run_uid, cJSON **record, struct ls_error *err)
{
    PGresult *result;
    ls_status rc = run_for_stored(store, STATEMENT(get_run_sql, run_uid), &result, err);
    if (rc != LS_OK)
        return rc;
    rc = json_parse(PQgetvalue(result, 0, 0), (size_t)PQgetlength(result, 0, 0), record, err);
    PQclear(result);
    return rc;
}

ls_status store_add_event(struct store *store, const struct store_event *event, struct ls_error *err)
{
    char time[CLOCK_TEXT_SIZE];
    clock_format(time, event->time_ms, 3);
    return run_for_stored(store,
                          STATEMENT(add_event_sql, event->run_uid, event->key, time,
                                    event->warning ? "true" : "false", event->reason, event->message),
                          NULL, err);
}

/* A text that is cut starts with a whole line, unless that would cost much of it. */
static const char *tail_of(const char *text)
{
    size_t length = strlen(text);
    if (length <= STORE_LOG_BYTES)
        return text;
    const char *tail = text + length - STORE_LOG_BYTES,
               *line_end = memchr(tail - 1, '\n', STORE_LOG_BYTES / 8);
    if (line_end)
        return line_end + 1;
    for (int skipped = 0; skipped < 3 && (*tail & 0xc0) == 0x80; skipped++)
        tail++;
    return tail;
}

ls_status store_put_log(struct store *store, const char *run_uid, int attempt, int rank, const char *text,
                        struct ls_error *err)
{
    char attempt_text[TEXT_NUMBER_SIZE], rank_text[TEXT_NUMBER_SIZE];
    snprintf(attempt_text, sizeof attempt_text, "%d", attempt);
    snprintf(rank_text, sizeof rank_text, "%d", rank);
    char *valid = memory_new(STORE_LOG_BYTES + 1, 1);
    text_copy(valid, STORE_LOG_BYTES + 1, text ? tail_of(text) : NULL);
    ls_status rc =
        run_for_stored(store, STATEMENT(put_log_sql, run_uid, attempt_text, rank_text, valid), NULL, err);
    free(valid);
    return rc;
}

#define ROLE_PREFIX "lockstep_run_"
enum { ROLE_SIZE = 64 }; /* Postgres would cut a longer name, and two runs could share it. */

static ls_status role_of_run(const char *run_uid, char role[ROLE_SIZE], struct ls_error *err)
{
    if (snprintf(role, ROLE_SIZE, ROLE_PREFIX "%s", run_uid) >= ROLE_SIZE)
        return ls_fail(err, LS_INVALID, "the UID %s is too long to name a database role", run_uid);
    return LS_OK;
}

ls_status store_grant_run(struct store *store, const char *run_uid, const char *password,
                          struct ls_error *err)
{
    char role[ROLE_SIZE];
    ls_status rc = role_of_run(run_uid, role, err);
    if (rc == LS_OK)
        rc = store_connect(store, err);
    if (rc != LS_OK)
        return rc;
    /* Hashed here, so that the password cannot reach the server's log. */
    char *verifier = PQencryptPasswordConn(store->connection, password, role, "scram-sha-256");
    if (!verifier)
        return ls_fail(err, LS_IO, "hash the run's password: %s", PQerrorMessage(store->connection));
    rc = connection_continue(
        store, STATEMENT("SELECT lockstep_private.grant_run($1, $2, $3)", run_uid, role, verifier), NULL,
        err);
    PQfreemem(verifier);
    return rc == LS_OK ? LS_OK : ls_wrap(err, rc, "make the run's database role");
}

ls_status store_revoke_run(struct store *store, const char *run_uid, struct ls_error *err)
{
    char role[ROLE_SIZE];
    ls_status rc = role_of_run(run_uid, role, err);
    if (rc == LS_OK)
        rc = connection_run(store, STATEMENT("SELECT lockstep_private.revoke_run($1, $2)", run_uid, role),
                            NULL, err);
    return rc == LS_OK ? LS_OK : ls_wrap(err, rc, "remove the run's database role");
}

void store_url_add(struct text *url, const char *key, const char *value)
{
    text_printf(url, "%s%s='", url->length ? " " : "", key);
    for (; *value; value++) {
        if (*value == '\'' || *value == '\\')
            text_add(url, "\\");
        text_append(url, value, 1);
    }
    text_add(url, "'");
}

static const char *setting(const PQconninfoOption *options, const char *key)
{
    for (; options->keyword; options++)
        if (text_equal(options->keyword, key))
            return options->val;
    return NULL;
}

ls_status store_run_url(const char *owner_url, const char *run_uid, const char *password, char **out,
                        struct ls_error *err)
{
    static const char *const shared[] = {
        "host",
        "hostaddr",
        "port",
        "dbname",
        "connect_timeout",
        "sslmode",
        "sslrootcert",
        "sslcrl",
        "sslcrldir",
        "sslsni",
        "gssencmode",
        "channel_binding",
        "target_session_attrs",
        "ssl_min_protocol_version",
        "ssl_max_protocol_version",
    };
    char role[ROLE_SIZE];
    PQconninfoOption *options;
    ls_status rc = role_of_run(run_uid, role, err);
    if (rc == LS_OK)
        rc = connection_parse_url(owner_url, &options, err);
    if (rc != LS_OK)
        return rc;
    struct text url = { 0 };
    for (size_t i = 0; i < LS_COUNT(shared); i++)
        if (setting(options, shared[i]))
            store_url_add(&url, shared[i], setting(options, shared[i]));
    /* A database that is not named is the one named like the user. */
    if (!setting(options, "dbname") && !getenv("PGDATABASE") && setting(options, "user"))
        store_url_add(&url, "dbname", setting(options, "user"));
    store_url_add(&url, "user", role);
    store_url_add(&url, "password", password);
    PQconninfoFree(options);
    *out = text_release(&url);
    return LS_OK;
}
