#include "dashboard/api/request.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "base/memory.h"
#include "dashboard/api/gzip.h"

enum { MOST_ROWS = 10000, MOST_POINTS = 100000, FEWEST_THINNED_POINTS = 5 };

static bool gives(const struct request *request, enum store_listing listing)
{
    return request->endpoint->part_count > 0 && request->endpoint->parts[0].listing == listing;
}

/* What follows `word` in a list with spaces, or NULL. */
static const char *find_word(const char *list, const char *word)
{
    size_t length = strlen(word);
    for (const char *at = list; *at; at += strspn(at, " +")) {
        size_t span = strcspn(at, " +");
        if (span == length && strncmp(at, word, length) == 0)
            return at + span;
        at += span;
    }
    return NULL;
}

/* An empty value counts as none, since that is what a form's empty field sends. */
static ls_status check_names(struct request *request, struct ls_error *err)
{
    for (cJSON *given = request->parameters->child, *next; given; given = next) {
        next = given->next;
        const char *rest = find_word(request->endpoint->parameters, given->string);
        if (!rest)
            return ls_fail(err, LS_INVALID, "%s: %s takes no such parameter", given->string,
                           request->endpoint->path);
        if (!text_is_utf8(given->valuestring, strlen(given->valuestring)))
            return ls_fail(err, LS_INVALID, "%s: it is not UTF-8", given->string);
        if (!*given->valuestring)
            cJSON_Delete(cJSON_DetachItemViaPointer(request->parameters, given));
        else if (*rest != '+' && json_member(request->parameters, given->string) != given)
            return ls_fail(err, LS_INVALID, "%s: give it only once", given->string);
    }
    return LS_OK;
}

static const char *value_of(const struct request *request, const char *name)
{
    const struct endpoint *endpoint = request->endpoint;
    for (size_t i = 0; i < LS_COUNT(endpoint->defaults); i++)
        if (text_equal(endpoint->defaults[i][0], name))
            return json_string(request->parameters, name, endpoint->defaults[i][1]);
    return json_string(request->parameters, name, NULL);
}

static bool contains(const struct option_list *list, const char *value)
{
    for (size_t i = 0; i < list->count; i++)
        if (text_equal(list->items[i], value))
            return true;
    return false;
}

/* A value that is repeated counts once. */
static ls_status read_list(const struct request *request, const char *name, size_t most,
                           struct option_list *list, struct ls_error *err)
{
    const cJSON *given;
    cJSON_ArrayForEach(given, request->parameters) {
        if (!text_equal(given->string, name) || contains(list, given->valuestring))
            continue;
        if (list->count == most)
            return ls_fail(err, LS_INVALID, "%s: give at most %zu", name, most);
        list->items[list->count++] = given->valuestring;
    }
    return LS_OK;
}

static ls_status read_lists(struct request *request, struct ls_error *err)
{
    struct store_selection *selection = &request->selection;
    const struct {
        const char *name;
        struct option_list *list;
        size_t most;
    } lists[] = {
        { "run", &selection->uids, MOST_COMPARED_RUNS },   { "uid", &selection->uids, OPTION_LIST_SIZE },
        { "phase", &selection->phases, OPTION_LIST_SIZE }, { "label", &selection->labels, OPTION_LIST_SIZE },
        { "name", &selection->names, STORE_MOST_NAMES },
    };
    ls_status rc = LS_OK;
    for (size_t i = 0; rc == LS_OK && i < LS_COUNT(lists); i++)
        rc = read_list(request, lists[i].name, lists[i].most, lists[i].list, err);
    if (rc == LS_OK && gives(request, LISTING_COMPARED_RUNS) && selection->uids.count == 0)
        return ls_fail(err, LS_INVALID, "run: give the UID of each run to compare");
    return rc;
}

static ls_status check_choice(const char *name, const char *value, const char *choices, struct ls_error *err)
{
    if (value && !find_word(choices, value))
        return ls_fail(err, LS_INVALID, "%s: \"%s\" is none of: %s", name, value, choices);
    return LS_OK;
}

static ls_status read_choices(struct request *request, struct ls_error *err)
{
    const char *format = value_of(request, "format"), *axis = value_of(request, "axis");
    request->csv = text_equal(format, "csv");
    request->selection.by_time = text_equal(axis, "time") || gives(request, LISTING_RESOURCES);
    ls_status rc = check_choice("format", format, "json csv", err);
    return rc == LS_OK ? check_choice("axis", axis, "step time", err) : rc;
}

static ls_status read_filters(struct request *request, struct ls_error *err)
{
    static const char phases[] = "Pending Running Restarting Suspended Succeeded Failed";
    struct store_selection *selection = &request->selection;
    selection->namespace = value_of(request, "namespace");
    selection->name = value_of(request, "name");
    selection->search = value_of(request, "search");
    selection->sort = value_of(request, "sort");
    for (size_t i = 0; i < selection->phases.count; i++)
        if (check_choice("phase", selection->phases.items[i], phases, err) != LS_OK)
            return LS_INVALID;
    for (size_t i = 0; i < selection->labels.count; i++)
        if (!strchr(selection->labels.items[i], '=') || selection->labels.items[i][0] == '=')
            return ls_fail(err, LS_INVALID, "label: \"%s\" is not KEY=VALUE", selection->labels.items[i]);
    if (!selection->sort || store_can_sort(selection->sort))
        return LS_OK;
    struct text sorts = { 0 };
    store_describe_sorts(&sorts);
    ls_error_set(err, "sort: \"%s\" is none of: %s; put - in front to descend", selection->sort, sorts.data);
    text_free(&sorts);
    return LS_INVALID;
}

static bool is_time(const char *value)
{
    int64_t ignored;
    return clock_parse(value, &ignored);
}

static ls_status read_numbers(struct request *request, struct ls_error *err)
{
    struct store_selection *selection = &request->selection;
    bool scalars = gives(request, LISTING_THIN_SCALARS);
    const struct number {
        const char *name, **value;
        int64_t low, high;
        bool exports, is_time; /* `exports`: 0 means all. */
    } numbers[] = {
        { "limit", &selection->limit, 1, MOST_ROWS, true, false },
        { "points", &selection->points, scalars ? FEWEST_THINNED_POINTS : 1, MOST_POINTS, scalars, false },
        { "offset", &selection->offset, 0, INT32_MAX, false, false },
        { "attempt", &selection->attempt, 0, INT32_MAX, false, false },
        { "rank", &selection->rank, 0, INT32_MAX, false, false },
        { "from", &selection->from, INT64_MIN, INT64_MAX, false, selection->by_time },
        { "to", &selection->to, INT64_MIN, INT64_MAX, false, selection->by_time },
    };
    for (const struct number *number = numbers; number < numbers + LS_COUNT(numbers); number++) {
        const char *value = *number->value = value_of(request, number->name);
        if (number->exports && request->csv && text_equal(value, "0"))
            request->export = true;
        else if (value && number->is_time && !is_time(value))
            return ls_fail(err, LS_INVALID, "%s: \"%s\" is not a time like 2026-01-31T12:00:00Z",
                           number->name, value);
        else if (value && !number->is_time &&
                 !text_to_integer(value, number->low, number->high, &(int64_t){ 0 }))
            return ls_fail(err, LS_INVALID,
                           "%s: \"%s\" is not a whole number from %" PRId64 " to %" PRId64 "%s", number->name,
                           value, number->low, number->high,
                           number->exports ? "; with format=csv, 0 means all" : "");
    }
    return LS_OK;
}

static ls_status read_uid(struct request *request, const char *path, struct ls_error *err)
{
    const char *pattern = request->endpoint->path, *brace = strchr(pattern, '{');
    if (!brace)
        return LS_OK;
    const char *start = path + (brace - pattern);
    request->selection.run_uid = request->run_uid = text_format("%.*s", (int)strcspn(start, "/"), start);
    request->selection.uids = (struct option_list){ { request->run_uid }, 1 };
    return text_is_utf8(path, strlen(path)) ? LS_OK : ls_fail(err, LS_INVALID, "uid: it is not UTF-8");
}

struct request *request_read(const struct endpoint *endpoint, struct http_exchange *exchange)
{
    static ls_status (*const steps[])(struct request *, struct ls_error *) = { check_names, read_lists,
                                                                               read_choices, read_filters,
                                                                               read_numbers };
    struct request *request = memory_new(1, sizeof *request);
    request->endpoint = endpoint;
    request->parameters = http_exchange_queries(exchange);
    request->gzip = gzip_is_accepted(exchange);
    struct ls_error err;
    ls_status rc = read_uid(request, http_exchange_path(exchange), &err);
    for (size_t i = 0; rc == LS_OK && i < LS_COUNT(steps); i++)
        rc = steps[i](request, &err);
    if (rc == LS_OK)
        return request;
    http_refuse(exchange, 400, "%s", err.text);
    request_free(request);
    return NULL;
}

void request_free(struct request *request)
{
    cJSON_Delete(request->parameters);
    free(request->run_uid);
    free(request);
}
