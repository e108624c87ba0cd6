#include "cli/predict_source.h"

#include "worker/data/prepare/encoder.h"

static cJSON *list_columns(const struct plan *plan, const cJSON *keep)
{
    cJSON *names = keep ? json_copy(keep) : cJSON_CreateArray();
    for (size_t i = 0; i < plan->column_count; i++)
        if (plan->columns[i].use != USE_DROP)
            cJSON_AddItemToArray(names, cJSON_CreateString(plan->columns[i].name));
    return names;
}

/* Returns whether there were any settings of where the rows and columns are. */
static bool forget_layout(cJSON *csv)
{
    static const char *const keys[] = { "separator", "skipRows", "header", "headerRows", "columns" };
    int before = cJSON_GetArraySize(csv);
    for (size_t i = 0; i < LS_COUNT(keys); i++)
        cJSON_DeleteItemFromObjectCaseSensitive(csv, keys[i]);
    return cJSON_GetArraySize(csv) < before;
}

static bool forget_label(cJSON *csv, const struct plan *plan)
{
    cJSON *names = json_get(csv, "columns");
    if (names)
        cJSON_DeleteItemFromArray(names, (int)plan->label.index);
    return names != NULL;
}

static ls_status try_open(struct data_source *source, const struct plan *plan, bool needs_header,
                          const cJSON *csv, struct table **out, struct ls_error *err)
{
    struct table *table = NULL;
    struct encoder *encoder = NULL;
    ls_status rc = data_source_reopen(source, csv, &table, err);
    if (rc == LS_OK && needs_header && !table_schema(table)->named)
        rc = ls_fail(err, LS_INVALID, "it has no header");
    if (rc == LS_OK && (rc = encoder_new(plan, table_schema(table), &encoder, err)) != LS_OK)
        ls_error_prefix(err, "%s", table_first_path(table));
    encoder_free(encoder);
    if (rc == LS_OK)
        *out = table;
    else
        table_close(table);
    return rc;
}

/* A file whose own header names the columns is taken as it is: the training's skipRows would drop its rows.
 */
ls_status predict_source_open(struct data_source *source, const char *path, const struct plan *plan,
                              const cJSON *data, const cJSON *keep, struct table **out, struct ls_error *err)
{
    source->request.columns = source->columns = list_columns(plan, keep);
    source->request.missing = plan->missing;
    source->request.unlabelled = true;
    source->request.label = json_get(data, "label");
    ls_status rc = data_source_locate(source, path, err);
    if (rc != LS_OK)
        return rc;
    const cJSON *trained = json_get(data, "csv");
    cJSON *detecting = json_copy(trained), *unlabelled = json_copy(trained);
    struct ls_error ignored;
    bool found = plan->named && forget_layout(detecting) &&
                 try_open(source, plan, true, detecting, out, &ignored) == LS_OK;
    rc = found ? LS_OK : try_open(source, plan, false, trained, out, err);
    if (rc == LS_INVALID && forget_label(unlabelled, plan) &&
        try_open(source, plan, false, unlabelled, out, &ignored) == LS_OK)
        rc = LS_OK;
    cJSON_Delete(detecting);
    cJSON_Delete(unlabelled);
    return rc;
}
