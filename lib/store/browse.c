#include "store/browse.h"

#include <stdlib.h>
#include <string.h>

#include "store/connection.h"

#define METRIC_PREFIX "metric:"

static const struct {
    const char *name, *sql;
} sorts[] = {
    { "name", "name" },
    { "namespace", "namespace" },
    { "phase", "phase" },
    { "workers", "workers" },
    { "created_at", "created_at" },
    { "duration", "coalesce(finished_at, now()) - started_at" },
    { "step", "step" },
    { "seconds_to_goal", "seconds_to_goal" },
    { "cpu_seconds", "cpu_seconds" },
    { "peak_memory_bytes", "peak_memory_bytes" },
};

static const char *metric_of_sort(const char *sort)
{
    sort += *sort == '-';
    return text_starts_with(sort, METRIC_PREFIX) ? sort + strlen(METRIC_PREFIX) : NULL;
}

static const char *sql_of_sort(const char *sort)
{
    if (metric_of_sort(sort))
        return *metric_of_sort(sort) ? "nullif(metric.value, 'NaN')" : NULL;
    for (size_t i = 0; i < LS_COUNT(sorts); i++)
        if (text_equal(sort + (*sort == '-'), sorts[i].name))
            return sorts[i].sql;
    return NULL;
}

bool store_can_sort(const char *sort)
{
    return sql_of_sort(sort) != NULL;
}

void store_describe_sorts(struct text *out)
{
    for (size_t i = 0; i < LS_COUNT(sorts); i++)
        text_printf(out, "%s, ", sorts[i].name);
    text_add(out, METRIC_PREFIX "NAME");
}

/* Every listing gets the whole selection, under these names. The planner sees the values, so that a condition
 * on an absent one costs nothing. */
#define RUN "$1::text"
#define NAMESPACE "$2::text"
#define NAME "$3::text"
#define SEARCH "$4::text"
#define UIDS "$5::text[]"
#define PHASES "$6::text[]"
#define LABELS "$7::jsonb[]"
#define NAMES "$8::text[]"
#define METRIC "$9::text"
#define LIMIT "$10::bigint"
#define OFFSET "$11::bigint"
#define ATTEMPT "$12::integer"
#define RANK "$13::integer"
#define POINTS "$14::integer"
#define FROM_STEP "$15::bigint"
#define TO_STEP "$16::bigint"
#define FROM_TIME "$17::timestamptz"
#define TO_TIME "$18::timestamptz"

/* clang-format off */
/* Postgres refuses a parameter whose type it cannot tell. */
static const char declarations_sql[] =
    "WITH declared AS (SELECT " RUN "," NAMESPACE "," NAME "," SEARCH "," UIDS "," PHASES "," LABELS "," NAMES ","
    METRIC "," LIMIT "," OFFSET "," ATTEMPT "," RANK "," POINTS "," FROM_STEP "," TO_STEP "," FROM_TIME "," TO_TIME ") ";

#define UNLESS_NULL(parameter, condition) "(" parameter " IS NULL OR " condition ")"
#define OF_RANK UNLESS_NULL(RANK, "rank = " RANK)
#define PAGE " LIMIT nullif(" LIMIT ", 0) OFFSET " OFFSET
#define OF_RUN(view) " FROM lockstep." view " WHERE run_uid = " RUN
#define NAMED_VALUES(view) "(SELECT coalesce(jsonb_object_agg(name, value), '{}')" OF_RUN(view) ") AS " view

#define RUN_FILTERS \
    " WHERE " UNLESS_NULL(NAMESPACE, "namespace = " NAMESPACE) \
    " AND " UNLESS_NULL(NAME, "name = " NAME) \
    " AND " UNLESS_NULL(UIDS, "uid = ANY (" UIDS ")") \
    " AND " UNLESS_NULL(PHASES, "phase = ANY (" PHASES ")") \
    " AND " UNLESS_NULL(LABELS, "labels @> ALL (" LABELS ")") \
    " AND " UNLESS_NULL(SEARCH, "strpos(lower(namespace || '/' || name), lower(" SEARCH ")) > 0" \
                                " OR starts_with(uid, " SEARCH ")")

/* Only the runs on the page get their costly columns worked out. */
#define RUNS_SQL \
    "SELECT r.* FROM unnest(ARRAY(SELECT uid FROM lockstep.runs %s" RUN_FILTERS \
    "  ORDER BY %s %s NULLS LAST, created_at DESC, uid" PAGE ")) WITH ORDINALITY AS page (uid, place)," \
    "  LATERAL (SELECT * FROM lockstep.runs WHERE uid = page.uid OFFSET 0) AS r ORDER BY place"
#define WITH_METRIC "LEFT JOIN lockstep.last_values(" METRIC ") AS metric ON metric.run_uid = uid"

static const char facets_sql[] =
    "SELECT to_json(ARRAY(SELECT DISTINCT namespace FROM lockstep.runs ORDER BY 1 LIMIT 1000)) AS namespaces,"
    "  (SELECT coalesce(json_object_agg(phase, runs), '{}')"
    "   FROM (SELECT phase, count(*) AS runs FROM lockstep.runs GROUP BY phase) AS counted) AS phases,"
    "  (SELECT coalesce(jsonb_object_agg(key, newest), '{}') FROM ("
    "     SELECT key, (array_agg(value ORDER BY used DESC, value))[:100] AS newest"
    "     FROM (SELECT key, value, max(used) AS used, sum(runs) AS runs"
    "           FROM (SELECT labels, max(created_at) AS used, count(*) AS runs FROM lockstep.runs GROUP BY 1) AS sets,"
    "             jsonb_each_text(labels) GROUP BY key, value) AS pairs"
    "     GROUP BY key ORDER BY sum(runs) DESC, key LIMIT 100) AS keys) AS labels,"
    "  to_json(ARRAY(SELECT name FROM (SELECT metrics FROM lockstep.runs ORDER BY created_at DESC LIMIT 200) AS newest,"
    "    jsonb_object_keys(metrics) AS name GROUP BY name ORDER BY count(*) DESC, name LIMIT 100)) AS metrics";

#define GIVEN_UIDS " FROM unnest(" UIDS ") WITH ORDINALITY AS given (uid, place) "

static const char differences_sql[] =
    "SELECT kind, name, json_agg(value ORDER BY place) AS values" GIVEN_UIDS
    "JOIN lockstep.differences(" UIDS ") ON run_uid = uid GROUP BY kind, name ORDER BY kind DESC, name COLLATE \"C\"";

_Static_assert(STORE_MOST_NAMES == 64, "the SQL below has that number");
#define THIN_SQL(function, from, to) \
    "SELECT name, rank, attempt, step, time, value FROM unnest(coalesce(" NAMES "," \
    "  ARRAY(SELECT DISTINCT name" OF_RUN("series") " ORDER BY 1 LIMIT 64))) AS name," \
    "  lockstep." function "(" RUN ", name, " POINTS ", " from ", " to ", " RANK ")"
static const char thin_by_time_sql[] = THIN_SQL("thin_by_time", FROM_TIME, TO_TIME);
static const char omitted_names_sql[] =
    "SELECT greatest(count(DISTINCT name) - 64, 0) AS omitted_names" OF_RUN("series") " AND " NAMES " IS NULL";

/* Series by series, in the order of arrival: a sort would hold back the first row until it had seen the last. */
static const char all_scalars_sql[] =
    "SELECT c.* FROM (SELECT name, rank, attempt" OF_RUN("series") " AND " OF_RANK
    "    AND " UNLESS_NULL(NAMES, "name = ANY (" NAMES ")") " ORDER BY 1, 2, 3 OFFSET 0) AS s,"
    "  LATERAL (SELECT name, rank, attempt, step, time, value" OF_RUN("curves")
    "    AND name = s.name AND rank = s.rank AND attempt = s.attempt"
    "    AND " UNLESS_NULL(FROM_STEP, "step >= " FROM_STEP) " AND " UNLESS_NULL(TO_STEP, "step <= " TO_STEP)
    "    AND " UNLESS_NULL(FROM_TIME, "time >= " FROM_TIME) " AND " UNLESS_NULL(TO_TIME, "time <= " TO_TIME)
    "    OFFSET 0) AS c";

static const char *const listings[] = {
    [LISTING_RUN_TOTAL] = ("SELECT count(*) AS total FROM lockstep.runs" RUN_FILTERS),
    [LISTING_FACETS] = facets_sql,
    [LISTING_UNKNOWN_UIDS] =
        ("SELECT uid" GIVEN_UIDS "WHERE NOT EXISTS (SELECT FROM lockstep.runs WHERE uid = given.uid OFFSET 0)"),
    [LISTING_COMPARED_RUNS] =
        ("SELECT r.*, to_json(ARRAY(SELECT DISTINCT name FROM lockstep.series WHERE run_uid = r.uid ORDER BY 1)) AS names"
         GIVEN_UIDS ", LATERAL (SELECT * FROM lockstep.runs WHERE uid = given.uid OFFSET 0) AS r ORDER BY place"),
    [LISTING_DIFFERENCES] = differences_sql,
    [LISTING_RUN] = ("SELECT *, " NAMED_VALUES("params") ", " NAMED_VALUES("tags") " FROM lockstep.runs WHERE uid = " RUN),
    [LISTING_SERIES] = ("SELECT *" OF_RUN("series") " ORDER BY name, rank, attempt"),
    [LISTING_CHECKPOINTS] = ("SELECT *" OF_RUN("checkpoints") " ORDER BY attempt, step, path"),
    [LISTING_ARTIFACTS] = ("SELECT *" OF_RUN("artifacts") " ORDER BY name, path"),
    [LISTING_PROVENANCE] = ("SELECT *" OF_RUN("provenance") " ORDER BY attempt, rank, name"),
    [LISTING_THIN_SCALARS] = (THIN_SQL("thin_by_step", FROM_STEP, TO_STEP)),
    [LISTING_OMITTED_NAMES] = omitted_names_sql,
    [LISTING_ALL_SCALARS] = all_scalars_sql,
    [LISTING_RESOURCES] = ("SELECT * FROM lockstep.thin_resources(" RUN "," POINTS "," FROM_TIME "," TO_TIME "," RANK ")"),
    [LISTING_EVENTS] = ("SELECT *" OF_RUN("events") " ORDER BY time, attempt, rank, reason, message" PAGE),
    [LISTING_EVENT_TOTAL] = ("SELECT count(*) AS total" OF_RUN("events")),
    [LISTING_LOGS] = ("SELECT *" OF_RUN("logs") " AND " UNLESS_NULL(ATTEMPT, "attempt = " ATTEMPT) " AND " OF_RANK
                      " ORDER BY attempt, rank"),
};
/* clang-format on */

static char *sql_of_listing(enum store_listing listing, const struct store_selection *selection)
{
    const char *sort = selection->sort;
    if (listing == LISTING_RUNS)
        return text_format("%s" RUNS_SQL, declarations_sql, metric_of_sort(sort) ? WITH_METRIC : "",
                           sql_of_sort(sort), *sort == '-' ? "DESC" : "ASC");
    bool thin_by_time = listing == LISTING_THIN_SCALARS && selection->by_time;
    return text_format("%s%s", declarations_sql, thin_by_time ? thin_by_time_sql : listings[listing]);
}

/* The caller frees the result, which is NULL for an empty list. */
static char *array_of(const struct option_list *list)
{
    return list->count ? connection_array(list->items, list->count) : NULL;
}

static char *array_of_labels(const struct option_list *labels)
{
    struct option_list objects = { .count = labels->count };
    for (size_t i = 0; i < labels->count; i++) {
        const char *equals = strchrnul(labels->items[i], '=');
        char *key = text_format("%.*s", (int)(equals - labels->items[i]), labels->items[i]);
        cJSON *object = cJSON_CreateObject();
        cJSON_AddStringToObject(object, key, equals + (*equals == '='));
        objects.items[i] = json_print(object);
        cJSON_Delete(object);
        free(key);
    }
    char *array = array_of(&objects);
    for (size_t i = 0; i < objects.count; i++)
        free((char *)objects.items[i]);
    return array;
}

ls_status store_browse(struct store *store, enum store_listing listing,
                       const struct store_selection *selection, const struct store_sink *sink,
                       struct ls_error *err)
{
    const struct store_selection *s = selection;
    char *sql = sql_of_listing(listing, s), *uids = array_of(&s->uids), *phases = array_of(&s->phases),
         *labels = array_of_labels(&s->labels), *names = array_of(&s->names);
    bool by_time = s->by_time || listing == LISTING_RESOURCES;
    struct statement *query = STATEMENT(
        sql, s->run_uid, s->namespace, s->name, s->search, uids, phases, labels, names,
        s->sort ? metric_of_sort(s->sort) : NULL, s->limit, s->offset, s->attempt, s->rank, s->points,
        by_time ? NULL : s->from, by_time ? NULL : s->to, by_time ? s->from : NULL, by_time ? s->to : NULL);
    query->timeout_ms = s->timeout_ms;
    ls_status rc = connection_read(store, query, sink, err);
    free(sql);
    free(uids);
    free(phases);
    free(labels);
    free(names);
    return rc;
}
