/* Metrics, params, tags and inputs. A request is checked as a whole before any of it is remembered. */
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "agent/mlflow/batch.h"
#include "agent/mlflow/call.h"
#include "base/clock.h"

enum { DATASET_LABEL_BYTES = 500, SOURCE_SIZE = 8192, SMALL_DETAIL_BYTES = 16384 };

/* The ledger has a metric's latest point as "STEP MILLISECONDS VALUE". */
static struct point read_latest(const char *entry)
{
    char *rest;
    struct point point = { .step = strtoll(entry, &rest, 10) };
    point.time_us = (int64_t)(strtoull(rest, &rest, 10) * 1000);
    point.value = strtod(rest, NULL);
    return point;
}

static void remember_metrics(struct call *call)
{
    const struct points *points = &call->report.points;
    for (const struct point *point = points->items; point && point < points->items + points->count; point++) {
        const char *key = points->names.data + point->name + strlen(call->run->prefix);
        const char *entry = ledger_get(call->run, SECTION_METRICS, key);
        struct point latest = entry ? read_latest(entry) : *point;
        if (point->step < latest.step || (point->step == latest.step && point->time_us < latest.time_us))
            continue;
        char text[96];
        snprintf(text, sizeof text, "%" PRId64 " %" PRId64 " %a", point->step, point->time_us / 1000,
                 point->value);
        ledger_put(call->run, SECTION_METRICS, key, text);
    }
    ledger_touch(&call->mlflow->ledger, call->run);
}

cJSON *logging_list_metrics(const struct mlflow_run *run)
{
    cJSON *list = cJSON_CreateArray();
    const cJSON *entry;
    cJSON_ArrayForEach(entry, run->sections[SECTION_METRICS]) {
        struct point latest = read_latest(entry->valuestring);
        struct text metric = { 0 };
        char value[TEXT_NUMBER_SIZE];
        text_add(&metric, "{\"key\":");
        json_write_string(&metric, entry->string);
        text_printf(&metric, isfinite(latest.value) ? ",\"value\":%s" : ",\"value\":\"%s\"",
                    text_from_number(value, latest.value));
        text_printf(&metric, ",\"step\":%" PRId64 ",\"timestamp\":%" PRId64 "}", latest.step,
                    latest.time_us / 1000);
        cJSON_AddItemToArray(list, cJSON_CreateRaw(metric.data));
        text_free(&metric);
    }
    return list;
}

void logging_add_fact(struct call *call, enum store_fact kind, const char *key, const char *value)
{
    char *name = text_format("%s%s", call->run->prefix, key);
    store_record_fact(&call->report.records, kind, clock_wall_us(), name, value);
    free(name);
    if (kind != STORE_PROVENANCE)
        ledger_put(call->run, kind == STORE_PARAM ? SECTION_PARAMS : SECTION_TAGS, key, value);
    ledger_touch(&call->mlflow->ledger, call->run);
}

static void add_pair(struct call *call, enum store_fact kind, const cJSON *pair)
{
    logging_add_fact(call, kind, json_string(pair, "key", ""), json_string(pair, "value", ""));
}

void logging_add_pairs(struct call *call, enum store_fact kind, const cJSON *pairs)
{
    const cJSON *pair;
    cJSON_ArrayForEach(pair, pairs)
        add_pair(call, kind, pair);
}

/* `earlier` is the first param of its batch, or itself. The wording is MLflow's, since callers match it. */
static ls_status check_unchanged(struct call *call, const cJSON *earlier, const cJSON *param)
{
    const char *key = json_string(param, "key", ""), *value = json_string(param, "value", "");
    const char *before = ledger_get(call->run, SECTION_PARAMS, key);
    for (; !before && earlier != param; earlier = earlier->next)
        if (text_equal(json_string(earlier, "key", ""), key))
            before = json_string(earlier, "value", "");
    if (!before || text_equal(before, value))
        return LS_OK;
    return call_fail(
        call, INVALID_PARAMETER_VALUE,
        "Changing param values is not allowed. Param with key='%s' was already logged with value='%.200s' "
        "for run ID='%s'. Attempted logging new value '%.200s'.",
        key, before, call->run->id, value);
}

ls_status logging_metric(struct call *call)
{
    ls_status rc = batch_read_metric(call->request, call->run->prefix, &call->report.points, &call->err);
    if (rc == LS_OK)
        remember_metrics(call);
    return rc;
}

ls_status logging_param(struct call *call)
{
    ls_status rc = batch_check_pair(call->request, &call->err);
    if (rc == LS_OK)
        rc = check_unchanged(call, call->request, call->request);
    if (rc == LS_OK)
        add_pair(call, STORE_PARAM, call->request);
    return rc;
}

ls_status logging_tag(struct call *call)
{
    ls_status rc = batch_check_pair(call->request, &call->err);
    if (rc == LS_OK)
        add_pair(call, STORE_TAG, call->request);
    return rc;
}

/* Another rank or a forgotten request may have set it, so an unknown tag is no error. */
ls_status logging_delete_tag(struct call *call)
{
    ls_status rc = batch_check_pair(call->request, &call->err);
    if (rc == LS_OK)
        logging_add_fact(call, STORE_TAG, json_string(call->request, "key", ""), NULL);
    return rc;
}

ls_status logging_batch(struct call *call)
{
    const cJSON *params = json_member(call->request, "params"), *param;
    if (batch_read(call->request, call->run->prefix, &call->report.points, &call->err) != LS_OK)
        return LS_INVALID;
    cJSON_ArrayForEach(param, params)
        if (check_unchanged(call, params->child, param) != LS_OK)
            return LS_INVALID;
    logging_add_pairs(call, STORE_PARAM, params);
    logging_add_pairs(call, STORE_TAG, json_member(call->request, "tags"));
    remember_metrics(call);
    return LS_OK;
}

static const char *context_of(const cJSON *input)
{
    const cJSON *tag;
    cJSON_ArrayForEach(tag, json_member(input, "tags"))
        if (text_equal(json_string(tag, "key", NULL), "mlflow.data.context"))
            return json_string(tag, "value", "");
    return "";
}

static ls_status check_input(struct call *call, const cJSON *input)
{
    const char *name = json_string(input, "dataset.name", ""),
               *digest = json_string(input, "dataset.digest", "");
    if (!*name || !*digest || LS_MAX(strlen(name), strlen(digest)) > DATASET_LABEL_BYTES ||
        strlen(context_of(input)) > DATASET_LABEL_BYTES)
        return call_fail(
            call, INVALID_PARAMETER_VALUE,
            "a dataset needs a name and a digest; they and its context take at most %d bytes each",
            DATASET_LABEL_BYTES);
    return batch_check_pairs(input, "tags", &call->err);
}

/* A dataset's digest is the fingerprint of a user's own data. */
static void add_input(struct call *call, const cJSON *input)
{
    static const char *const fields[] = { "dataset.name",   "dataset.digest", "dataset.source_type",
                                          "dataset.source", "dataset.schema", "dataset.profile" };
    const char *context = context_of(input);
    char *name =
        text_format("data/%s%s%s", context, *context ? "/" : "", json_string(input, "dataset.name", ""));
    char *source_name = text_format("%s/source", name), source[SOURCE_SIZE];
    TEXT_COPY(source, json_string(input, "dataset.source", ""));
    logging_add_fact(call, STORE_PROVENANCE, name, json_string(input, "dataset.digest", ""));
    logging_add_fact(call, STORE_PROVENANCE, source_name, source);

    cJSON *kept = cJSON_CreateObject();
    for (size_t i = 0; i < LS_COUNT(fields); i++)
        if (strlen(json_string(input, fields[i], "")) <= SMALL_DETAIL_BYTES)
            json_set_string(kept, fields[i], json_string(input, fields[i], ""));
    if (*context) {
        cJSON *tag = json_append_object(json_set(kept, "tags", cJSON_CreateArray()));
        json_set_string(tag, "key", "mlflow.data.context");
        json_set_string(tag, "value", context);
    }
    char *text = json_print(kept);
    ledger_put(call->run, SECTION_INPUTS, name, text);
    free(text);
    cJSON_Delete(kept);
    free(source_name);
    free(name);
}

ls_status logging_inputs(struct call *call)
{
    const cJSON *inputs = json_member(call->request, "datasets"), *input;
    if (inputs && !cJSON_IsArray(inputs))
        return call_fail(call, INVALID_PARAMETER_VALUE, "datasets must be a list");
    cJSON_ArrayForEach(input, inputs)
        if (check_input(call, input) != LS_OK)
            return LS_INVALID;
    cJSON_ArrayForEach(input, inputs)
        add_input(call, input);
    return LS_OK;
}
