#include "store/changes.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "store/connection.h"

/* Only while a run is running do its metrics and its use of the CPU change without its status. */
static const char list_sql[] =
    "SELECT count(*) || ' ' || coalesce(sum(hashtextextended(CASE WHEN finished_at IS NOT NULL"
    "  THEN concat(uid, phase, labels) ELSE concat(uid, phase, labels, reason, message, attempts, workers, "
    "step,"
    "    CASE WHEN phase = 'Running' THEN concat(metrics, cpu_seconds) END) END, 0)), 0) FROM lockstep.runs";

/* The CPU time alone would miss the samples of a frozen worker, and the latest time those that come late. */
static const char runs_sql[] =
    "SELECT place - 1, (SELECT coalesce(sum(points), 0) FROM lockstep.series WHERE run_uid = r.uid),"
    "  concat(cpu_seconds, ' ', CASE WHEN finished_at IS NULL THEN"
    "    (SELECT max(time) FROM lockstep.thin_resources(r.uid, 1, now() - interval '30 s')) END), r.* "
    "FROM unnest($1::text[]) WITH ORDINALITY AS given (uid, place),"
    "  LATERAL (SELECT * FROM lockstep.runs WHERE uid = given.uid OFFSET 0) AS r";

static const char series_sql[] =
    "SELECT name, attempt, rank, points, last_step, redone_step FROM lockstep.series WHERE run_uid = $1";

static const char points_sql[] =
    "SELECT name, rank, attempt, step, time, value "
    "FROM jsonb_to_recordset($2) AS (name text, attempt integer, rank integer, after bigint, points integer,"
    "  redone_step bigint), lockstep.points_after($1, name, attempt, rank, after, points) "
    "WHERE (step < redone_step) IS NOT FALSE";

static ls_status poll_rows(struct store *store, struct statement *query, const struct store_sink *sink,
                           struct ls_error *err)
{
    query->timeout_ms = STORE_TIMEOUT_MS;
    return connection_read(store, query, sink, err);
}

ls_status store_poll_list(struct store *store, const struct store_sink *sink, struct ls_error *err)
{
    return poll_rows(store, &(struct statement){ .sql = list_sql }, sink, err);
}

ls_status store_poll_runs(struct store *store, const char *const *uids, size_t count,
                          const struct store_sink *sink, struct ls_error *err)
{
    char *array = connection_array(uids, count);
    ls_status rc = poll_rows(store, STATEMENT(runs_sql, array), sink, err);
    free(array);
    return rc;
}

int store_series_compare(const void *a, const void *b)
{
    const struct store_series *left = a, *right = b;
    int by_name = strcmp(left->name, right->name);
    if (by_name)
        return by_name;
    return left->attempt != right->attempt ? left->attempt - right->attempt : left->rank - right->rank;
}

void store_series_free(struct store_series_list *list)
{
    for (size_t i = 0; i < list->count; i++)
        free(list->items[i].name);
    free(list->items);
    *list = (struct store_series_list){ 0 };
}

static bool take_series(void *context, const char *const *values)
{
    struct store_series_list *list = context;
    if ((list->count & (list->count + 1)) == 0) /* Full at 0, 1, 3, 7... */
        list->items = memory_resize(list->items, 2 * list->count + 1, sizeof *list->items);
    list->items[list->count++] = (struct store_series){
        .name = memory_string(values[0]),
        .attempt = (int)strtol(values[1], NULL, 10),
        .rank = (int)strtol(values[2], NULL, 10),
        .points = strtoll(values[3], NULL, 10),
        .last_step = strtoll(values[4], NULL, 10),
        .redone_step = values[5] ? strtoll(values[5], NULL, 10) : INT64_MAX,
    };
    return true;
}

ls_status store_poll_series(struct store *store, const char *run_uid, struct store_series_list *out,
                            struct ls_error *err)
{
    struct store_series_list list = { 0 };
    struct store_sink sink = { .row = take_series, .context = &list };
    ls_status rc = poll_rows(store, STATEMENT(series_sql, run_uid), &sink, err);
    if (rc != LS_OK) {
        store_series_free(&list);
        return rc;
    }
    if (list.count > 0)
        qsort(list.items, list.count, sizeof *list.items, store_series_compare);
    *out = list;
    return LS_OK;
}

ls_status store_poll_points(struct store *store, const char *run_uid, const struct store_series_list *list,
                            const struct store_sink *sink, struct ls_error *err)
{
    struct text wanted = { 0 };
    text_add(&wanted, "[");
    for (size_t i = 0; i < list->count; i++) {
        const struct store_series *series = &list->items[i];
        if (series->points <= series->known_points)
            continue;
        text_add(&wanted, wanted.length > 1 ? ",{\"name\":" : "{\"name\":");
        json_write_string(&wanted, series->name);
        if (series->redone_step < INT64_MAX)
            text_printf(&wanted, ",\"redone_step\":%" PRId64, series->redone_step);
        text_printf(&wanted, ",\"attempt\":%d,\"rank\":%d,\"after\":%" PRId64 ",\"points\":%" PRId64 "}",
                    series->attempt, series->rank, series->known_points,
                    series->points - series->known_points);
    }
    text_add(&wanted, "]");
    ls_status rc = poll_rows(store, STATEMENT(points_sql, run_uid, wanted.data), sink, err);
    text_free(&wanted);
    return rc;
}
