/* An experiment is only a label here. Every name exists, and its id is its hash, so all agents agree. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <xxhash.h>

#include "agent/mlflow/batch.h"
#include "agent/mlflow/call.h"
#include "base/clock.h"
#include "run/layout.h"

enum { MOST_REMEMBERED = 32, NAME_BYTES = 2000, ID_SIZE = 65 };

const char *experiments_name(const struct mlflow *mlflow, const char *id)
{
    return cJSON_GetStringValue(json_member(mlflow->experiments, id));
}

const char *experiments_latest_id(const struct mlflow *mlflow)
{
    const cJSON *first = mlflow->experiments->child;
    return first ? first->prev->string : "0";
}

static ls_status remember(struct call *call, const char *field, char id[ID_SIZE])
{
    cJSON *known = call->mlflow->experiments;
    const char *name = json_string(call->request, field, "");
    if (!*name || strlen(name) > NAME_BYTES)
        return call_fail(call, INVALID_PARAMETER_VALUE, "%s must be a string of 1 to %d bytes", field,
                         NAME_BYTES);
    /* Scripts pass ids through integers and doubles. */
    snprintf(id, ID_SIZE, "%" PRIu64,
             text_equal(name, "Default") ? 0 : XXH3_64bits(name, strlen(name)) >> 12);
    cJSON_DeleteItemFromObjectCaseSensitive(known, id);
    cJSON_AddStringToObject(known, id, name);
    if (cJSON_GetArraySize(known) > MOST_REMEMBERED)
        cJSON_DeleteItemFromArray(known, 0);
    return LS_OK;
}

static void describe(struct call *call, const char *id)
{
    const char *name = experiments_name(call->mlflow, id);
    char *folder = layout_artifacts(call->mlflow->ledger.identity->run_folder, "");
    json_set_string(call->reply, "experiment.experiment_id", id);
    json_set_string(call->reply, "experiment.name", name ? name : text_equal(id, "0") ? "Default" : id);
    json_set_string(call->reply, "experiment.artifact_location", folder);
    json_set_string(call->reply, "experiment.lifecycle_stage", "active");
    free(folder);
}

ls_status experiments_create(struct call *call)
{
    char id[ID_SIZE];
    ls_status rc = remember(call, "name", id);
    if (rc == LS_OK)
        json_set_string(call->reply, "experiment_id", id);
    return rc;
}

ls_status experiments_get_by_name(struct call *call)
{
    char id[ID_SIZE];
    ls_status rc = remember(call, "experiment_name", id);
    if (rc == LS_OK)
        describe(call, id);
    return rc;
}

ls_status experiments_get(struct call *call)
{
    const char *id = json_string(call->request, "experiment_id", "");
    if (!*id || strlen(id) >= ID_SIZE)
        return call_fail(call, INVALID_PARAMETER_VALUE, "experiment_id must be a string of 1 to %d bytes",
                         ID_SIZE - 1);
    describe(call, id);
    return LS_OK;
}

ls_status experiments_set_tag(struct call *call)
{
    ls_status rc = batch_check_pair(call->request, &call->err);
    if (rc != LS_OK)
        return rc;
    char *name = text_format("mlflow.experiment.%s", json_string(call->request, "key", ""));
    store_record_fact(&call->report.records, STORE_TAG, clock_wall_us(), name,
                      json_string(call->request, "value", ""));
    free(name);
    return LS_OK;
}
