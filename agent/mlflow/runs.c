/* Making, finding and ending MLflow's runs. Their status is only ever given back to the client: the outcome
 * of the Lockstep run comes from how its workers end. */
#include <stdlib.h>
#include <string.h>

#include "agent/mlflow/batch.h"
#include "agent/mlflow/call.h"
#include "base/clock.h"
#include "run/layout.h"

#define TAG_RUN_NAME "mlflow.runName"
enum { LABEL_BYTES = 2000 };

static void begin(struct call *call, const char *id, const char *prefix, const char *experiment_id)
{
    struct ledger *ledger = &call->mlflow->ledger;
    call->run = ledger_add(ledger, id, prefix);
    json_set_string(call->run->info, "experiment_id", experiment_id);
    json_set_string(call->run->info, "status", "RUNNING");
    json_set_number(call->run->info, "start_time", (double)clock_wall_ms());
    ledger_touch(ledger, call->run);
}

ls_status runs_open(struct call *call, const char *id)
{
    struct ledger *ledger = &call->mlflow->ledger;
    if (!*id)
        return call_fail(call, INVALID_PARAMETER_VALUE, "Missing value for required parameter 'run_id'.");
    if (ledger_find(ledger, id, &call->run, &call->err) != LS_OK) {
        call->code = "INVALID_STATE";
        return LS_INVALID;
    }
    /* A main run's id holds even where its file cannot be seen: without a shared volume, or not yet. */
    for (int rank = 0; !call->run && rank < ledger->identity->workers; rank++) {
        char main_id[MLFLOW_ID_SIZE];
        ledger_id(ledger, rank, "", main_id);
        if (text_equal(id, main_id))
            begin(call, id, "", experiments_latest_id(call->mlflow));
    }
    if (!call->run)
        return call_fail(
            call, RESOURCE_DOES_NOT_EXIST,
            "Run with id=%s not found. Lockstep's agent knows only the runs made within this Lockstep run.",
            id);
    return LS_OK;
}

cJSON *runs_list_pairs(const cJSON *entries)
{
    cJSON *list = cJSON_CreateArray();
    const cJSON *entry;
    cJSON_ArrayForEach(entry, entries) {
        cJSON *pair = json_append_object(list);
        json_set_string(pair, "key", entry->string);
        json_set_string(pair, "value", entry->valuestring);
    }
    return list;
}

static cJSON *describe_info(const struct call *call)
{
    const struct identity *identity = call->mlflow->ledger.identity;
    const struct mlflow_run *run = call->run;
    const char *name = ledger_get(run, SECTION_TAGS, TAG_RUN_NAME);
    char *folder = layout_artifacts(identity->run_folder, run->id);
    cJSON *info = json_copy(run->info);
    json_set_string(info, "run_id", run->id);
    json_set_string(info, "run_uuid", run->id);
    json_set_string(info, "run_name",
                    name ? name : json_string(run->document, "given_name", identity->run_name));
    json_set_string(info, "artifact_uri", folder);
    json_set_string(info, "lifecycle_stage", "active");
    free(folder);
    return info;
}

ls_status runs_get(struct call *call)
{
    const struct mlflow_run *run = call->run;
    json_set(call->reply, "run.info", describe_info(call));
    json_set(call->reply, "run.data.params", runs_list_pairs(run->sections[SECTION_PARAMS]));
    json_set(call->reply, "run.data.tags", runs_list_pairs(run->sections[SECTION_TAGS]));
    json_set(call->reply, "run.data.metrics", logging_list_metrics(run));
    json_set(call->reply, "run.outputs.model_outputs", models_list_outputs(run));
    cJSON *inputs = json_set(call->reply, "run.inputs.dataset_inputs", cJSON_CreateArray());
    const cJSON *input;
    cJSON_ArrayForEach(input, run->sections[SECTION_INPUTS])
        cJSON_AddItemToArray(inputs, cJSON_CreateRaw(input->valuestring));
    return LS_OK;
}

static const char *tag_of_request(const struct call *call, const char *key, const char *fallback)
{
    const cJSON *tag;
    cJSON_ArrayForEach(tag, json_member(call->request, "tags"))
        if (text_equal(json_string(tag, "key", NULL), key))
            return json_string(tag, "value", "");
    return fallback;
}

static ls_status check_labels(struct call *call)
{
    static const char *const fields[] = { "run_name", "experiment_id", "user_id" };
    for (size_t i = 0; i < LS_COUNT(fields); i++) {
        const cJSON *value = json_member(call->request, fields[i]);
        if (value && (!cJSON_IsString(value) || strlen(value->valuestring) > LABEL_BYTES))
            return call_fail(call, INVALID_PARAMETER_VALUE, "%s must be a string of at most %d bytes",
                             fields[i], LABEL_BYTES);
    }
    return LS_OK;
}

static void copy_time(struct call *call, const char *field)
{
    int64_t time_ms;
    if (batch_read_time(json_member(call->request, field), &time_ms))
        json_set_number(call->run->info, field, (double)time_ms);
}

static void tell_of_prefix(struct call *call)
{
    if (!*call->run->prefix || call->mlflow->told_of_prefixes)
        return;
    call->mlflow->told_of_prefixes = true;
    char *message = text_format(
        "the worker started a further MLflow run; the names of each such run get a prefix, here %s",
        call->run->prefix);
    struct store_event event = { .time_ms = clock_wall_ms(),
                                 .reason = "MlflowRunPrefixed",
                                 .message = message };
    store_record_event(&call->report.records, &event);
    free(message);
}

ls_status runs_create(struct call *call)
{
    struct mlflow *mlflow = call->mlflow;
    if (check_labels(call) != LS_OK || batch_check_pairs(call->request, "tags", &call->err) != LS_OK)
        return LS_INVALID;
    char prefix[PREFIX_SIZE], id[MLFLOW_ID_SIZE];
    const char *name = json_string(call->request, "run_name", "");
    const char *experiment_id = json_string(call->request, "experiment_id", "0");
    const char *parent_id = tag_of_request(call, "mlflow.parentRunId", NULL);
    if (!*name)
        name = tag_of_request(call, TAG_RUN_NAME, "");
    if (places_choose(&mlflow->places, &mlflow->ledger, parent_id, name, prefix, &call->err) != LS_OK) {
        call->code = "INVALID_STATE";
        return LS_INVALID;
    }
    ledger_id(&mlflow->ledger, mlflow->ledger.identity->rank, prefix, id);
    begin(call, id, prefix, experiment_id);
    copy_time(call, "start_time");
    json_set_string(call->run->info, "user_id", json_string(call->request, "user_id", NULL));
    json_set_string(call->run->document, "given_name", name);
    logging_add_pairs(call, STORE_TAG, json_member(call->request, "tags"));
    logging_add_fact(call, STORE_TAG, TAG_RUN_NAME, *name ? name : mlflow->ledger.identity->run_name);
    const char *experiment = experiments_name(mlflow, experiment_id);
    if (experiment)
        logging_add_fact(call, STORE_TAG, "mlflow.experimentName", experiment);
    tell_of_prefix(call);
    ledger_save(&mlflow->ledger, call->run); /* Before the reply: the id may go to another rank at once. */
    return runs_get(call);
}

ls_status runs_update(struct call *call)
{
    static const char *const statuses[] = { "RUNNING", "SCHEDULED", "FINISHED", "FAILED", "KILLED" };
    const char *status = json_string(call->request, "status", NULL),
               *name = json_string(call->request, "run_name", "");
    bool known = !json_member(call->request, "status");
    for (size_t i = 0; i < LS_COUNT(statuses); i++)
        known |= text_equal(status, statuses[i]);
    if (!known)
        return call_fail(call, INVALID_PARAMETER_VALUE,
                         "status must be RUNNING, SCHEDULED, FINISHED, FAILED or KILLED");
    if (check_labels(call) != LS_OK)
        return LS_INVALID;
    json_set_string(call->run->info, "status", status);
    copy_time(call, "end_time");
    if (*name)
        logging_add_fact(call, STORE_TAG, TAG_RUN_NAME, name);
    ledger_touch(&call->mlflow->ledger, call->run);
    ledger_save(&call->mlflow->ledger, call->run); /* The next attempt goes by the status. */
    json_set(call->reply, "run_info", describe_info(call));
    return LS_OK;
}
