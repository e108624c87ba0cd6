#include "dashboard/api/watch.h"

#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "store/rows.h"

/* With more in one poll, the thinned history is the cheaper way to catch up. */
enum { MOST_NEW_POINTS = 5000 };

/* What one poll saw of a run. */
struct sighting {
    char *row, *samples;
    int64_t points;
};

struct gatherer {
    struct row row;
    struct sighting *sightings;
    struct text message;
    size_t points;
};

struct watch *watch_new(const char *uid)
{
    struct watch *watch = memory_new(1, sizeof *watch);
    watch->uid = memory_string(uid);
    return watch;
}

void watch_free(struct watch *watch)
{
    free(watch->uid);
    free(watch->row);
    free(watch->samples);
    store_series_free(&watch->series);
    free(watch);
}

static void begin_message(struct text *out, const struct watch *watch, const char *type)
{
    text_printf(out, "{\"type\": \"%s\", \"run_uid\": ", type);
    json_write_string(out, watch->uid);
}

char *watch_notice(const struct watch *watch, const char *type)
{
    struct text message = { 0 };
    begin_message(&message, watch, type);
    text_add(&message, "}");
    return text_release(&message);
}

static void tell(const struct watch_listener *listener, const struct watch *watch, const char *message)
{
    if (watch->started)
        listener->tell(listener->context, watch, message);
}

static void notify(const struct watch_listener *listener, const struct watch *watch, const char *type)
{
    char *message = watch_notice(watch, type);
    tell(listener, watch, message);
    free(message);
}

static void take_columns(void *context, const struct store_column *columns, size_t count)
{
    ((struct gatherer *)context)->row = (struct row){ columns, count, NULL };
}

static bool take_run(void *context, const char *const *values)
{
    struct gatherer *gatherer = context;
    struct row run = { gatherer->row.columns + POLL_ROW, gatherer->row.count - POLL_ROW, values + POLL_ROW };
    text_add(&gatherer->message, "{\"type\": \"run\", \"run\": {");
    row_write_json(&gatherer->message, &run);
    text_add(&gatherer->message, "}}");
    gatherer->sightings[strtoul(values[POLL_INDEX], NULL, 10)] = (struct sighting){
        .row = text_release(&gatherer->message),
        .samples = memory_string(values[POLL_SAMPLES]),
        .points = strtoll(values[POLL_POINTS], NULL, 10),
    };
    return true;
}

static bool take_point(void *context, const char *const *values)
{
    struct gatherer *gatherer = context;
    gatherer->row.values = values;
    text_add(&gatherer->message, gatherer->points++ ? ", {" : "{");
    row_write_json(&gatherer->message, &gatherer->row);
    text_add(&gatherer->message, "}");
    return true;
}

static ls_status tell_points(struct store *store, const struct watch *watch,
                             const struct store_series_list *series, const struct watch_listener *listener,
                             struct ls_error *err)
{
    struct gatherer gatherer = { 0 };
    begin_message(&gatherer.message, watch, "scalars");
    text_add(&gatherer.message, ", \"scalars\": [");
    ls_status rc = store_poll_points(store, watch->uid, series,
                                     &(struct store_sink){ take_columns, take_point, &gatherer }, err);
    text_add(&gatherer.message, "]}");
    if (rc == LS_OK && gatherer.points > 0)
        tell(listener, watch, gatherer.message.data);
    text_free(&gatherer.message);
    return rc;
}

/* Sets each `known_points`. False if the viewers cannot simply add the new points to what they have. */
static bool follows_on(const struct store_series_list *before, struct store_series_list *now)
{
    int64_t new_points = 0;
    for (size_t i = 0; i < now->count; i++) {
        struct store_series *series = &now->items[i];
        const struct store_series *known = before->count ? bsearch(series, before->items, before->count,
                                                                   sizeof *series, store_series_compare)
                                                         : NULL;
        /* A viewer's history may be newer than `before`, and so have any of these points. */
        if (series->last_step >= series->redone_step &&
            series->redone_step < (known ? known->redone_step : INT64_MAX))
            return false;
        series->known_points = known ? known->points : 0;
        new_points += series->points - series->known_points;
    }
    return new_points <= MOST_NEW_POINTS;
}

static ls_status update_series(struct store *store, struct watch *watch,
                               const struct watch_listener *listener, struct ls_error *err)
{
    struct store_series_list series;
    ls_status rc = store_poll_series(store, watch->uid, &series, err);
    if (rc != LS_OK)
        return rc;
    if (watch->started && follows_on(&watch->series, &series))
        rc = tell_points(store, watch, &series, listener, err);
    else
        notify(listener, watch, "reset");
    store_series_free(rc == LS_OK ? &watch->series : &series);
    if (rc == LS_OK)
        watch->series = series;
    return rc;
}

static void swap(char **a, char **b)
{
    char *kept = *a;
    *a = *b;
    *b = kept;
}

static ls_status update(struct store *store, struct watch *watch, struct sighting *seen,
                        const struct watch_listener *listener, struct ls_error *err)
{
    if (watch->row && !seen->row)
        notify(listener, watch, "reset"); /* The history will say that it is gone. */
    ls_status rc = seen->points != watch->points ? update_series(store, watch, listener, err) : LS_OK;
    if (rc != LS_OK)
        return rc;
    if (seen->row && !text_equal(seen->row, watch->row))
        tell(listener, watch, seen->row);
    if (seen->row && watch->row && !text_equal(seen->samples, watch->samples))
        notify(listener, watch, "resources");
    swap(&watch->row, &seen->row);
    swap(&watch->samples, &seen->samples);
    watch->points = seen->points;
    watch->started = true;
    return LS_OK;
}

ls_status watch_poll(struct store *store, struct watch *const *watches, size_t count,
                     const struct watch_listener *listener, struct ls_error *err)
{
    const char **uids = memory_new(count, sizeof *uids);
    for (size_t i = 0; i < count; i++)
        uids[i] = watches[i]->uid;
    struct gatherer gatherer = { .sightings = memory_new(count, sizeof *gatherer.sightings) };
    ls_status rc =
        store_poll_runs(store, uids, count, &(struct store_sink){ take_columns, take_run, &gatherer }, err);
    for (size_t i = 0; i < count; i++) {
        if (rc == LS_OK)
            rc = update(store, watches[i], &gatherer.sightings[i], listener, err);
        free(gatherer.sightings[i].row);
        free(gatherer.sightings[i].samples);
    }
    free(gatherer.sightings);
    free(uids);
    return rc;
}
