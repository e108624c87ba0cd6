#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/cpu.h"
#include "base/memory.h"
#include "cli/command.h"
#include "cli/fetching.h"
#include "cli/manifest_file.h"
#include "cli/trained.h"
#include "run/schema.h"
#include "worker/evaluation.h"
#include "worker/residence.h"

static ls_status score_feed(const struct checkpoint *checkpoint, const struct run_spec *spec,
                            struct feed *feed, struct run_result *figures, struct ls_error *err)
{
    struct job job = {
        .spec = spec, .workers = 1, .model = checkpoint->model, .classes = checkpoint->classes
    };
    struct examples *examples = &job.splits[SPLIT_TEST];
    struct evaluator evaluator = { 0 };
    ls_status rc = LS_OK;
    if ((double)feed_bytes(feed) > memory_allowance("") / 2)
        residence_stream(&job, SPLIT_TEST, feed);
    else
        rc = feed_load(feed, &examples->data, err);
    examples->targets = examples->data.labels;
    if (rc == LS_OK)
        rc = network_new(&job.model, examples->data.layout != DATASET_SPARSE, &job.network, err);
    if (rc == LS_OK)
        rc = evaluator_init(&evaluator, &job, err);
    if (rc == LS_OK)
        rc = evaluator_score(&evaluator, SPLIT_TEST, checkpoint->parameters, figures, err);
    evaluator_free(&evaluator);
    network_free(job.network);
    return rc;
}

static ls_status score(const struct checkpoint *checkpoint, const struct spec_source *source,
                       struct run_result *figures, struct ls_error *err)
{
    struct run_spec spec;
    spec_read(&spec, checkpoint->description);
    spec.data.splits[SPLIT_TEST] = *source;
    const struct preparation_request request = {
        .data = &spec.data,
        .folder = ".",
        .target = spec.model.regression ? TARGET_QUANTITY : TARGET_CLASS,
        .ids = checkpoint->ids,
        .plan = json_get(checkpoint->description, "plan"),
        .threads = LS_MAX((int)cpu_allowance(), 1),
        .keep_bytes = (uint64_t)(memory_allowance("") / 4),
    };
    struct preparation prepared = { 0 };
    ls_status rc = preparation_open(&prepared, &request, err);
    if (rc == LS_OK && (prepared.filtered[SPLIT_TEST] || prepared.unlabelled[SPLIT_TEST]))
        fprintf(stderr,
                "Not scored: %" PRIu64 " rows that do not pass data.filter, and %" PRIu64
                " without a label.\n",
                prepared.filtered[SPLIT_TEST], prepared.unlabelled[SPLIT_TEST]);
    if (rc == LS_OK)
        rc = score_feed(checkpoint, &spec, prepared.feeds[SPLIT_TEST], figures, err);
    preparation_close(&prepared);
    return rc;
}

/* These say how rows are read, and leave the model as it is. */
static ls_status apply_changes(cJSON *description, const struct option_list *changes, struct ls_error *err)
{
    static const char *const fields[] = { "spec.data.filter=", "spec.data.labelMap", "spec.data.csv" };
    for (size_t i = 0; i < changes->count; i++) {
        bool allowed = false;
        for (size_t field = 0; field < LS_COUNT(fields); field++)
            allowed |= text_starts_with(changes->items[i], fields[field]);
        if (!allowed)
            return ls_fail(err, LS_INVALID,
                           "--set takes spec.data.filter, spec.data.labelMap and spec.data.csv");
    }
    cJSON *manifest = cJSON_CreateObject(), *data = json_set(manifest, "spec.data", cJSON_CreateObject());
    json_fill(data, json_get(description, "data"));
    json_set_string(data, "train.path", "unused");
    ls_status rc = manifest_file_set(manifest, changes, err);
    if (rc == LS_OK)
        rc = schema_apply(json_get(schema_of_run(), "properties.spec.properties.data"), data, "spec.data",
                          err);
    cJSON_DeleteItemFromObject(data, "train");
    json_set(description, "data", json_copy(data));
    cJSON_Delete(manifest);
    return rc;
}

static void print_figures(const struct run_result *figures, bool as_json)
{
    cJSON *object = cJSON_CreateObject();
    for (const struct run_metric *metric = figures->metrics;
         metric < figures->metrics + figures->metric_count; metric++) {
        cJSON_AddNumberToObject(object, metric->name, metric->value);
        if (!as_json)
            printf("%-14s %.6g\n", metric->name, metric->value);
    }
    char *text = json_print(object);
    if (as_json)
        puts(text);
    free(text);
    cJSON_Delete(object);
}

static ls_status evaluate(int argc, char **argv, struct ls_error *err)
{
    struct option_list models = { 0 }, changes = { 0 };
    struct spec_source source = { 0 };
    bool as_json = false;
    const struct option_spec options[] = {
        { "data", .text = &source.path },
        { "labels", .text = &source.labels },
        { "format", .text = &source.format },
        { "set", .list = &changes },
        { "checksum", .text = &source.checksum },
        { "json", .flag = &as_json },
        { 0 },
    };
    struct checkpoint checkpoint = { 0 };
    struct run_result figures = { 0 };
    struct fetcher *fetcher = NULL;
    ls_status rc = options_parse(argc, argv, options, &models, err);
    if (rc == LS_OK && (models.count != 1 || !source.path))
        rc = ls_fail(err, LS_INVALID, "give one run or checkpoint, and --data PATH");
    if (rc == LS_OK)
        rc = trained_load(models.items[0], &checkpoint, err);
    if (rc == LS_OK)
        rc = apply_changes(checkpoint.description, &changes, err);
    if (rc == LS_OK)
        rc = fetching_localize(&fetcher, &source, err);
    if (rc == LS_OK)
        rc = score(&checkpoint, &source, &figures, err);
    if (rc == LS_OK)
        print_figures(&figures, as_json);
    if (rc != LS_OK)
        fetch_name_sources(fetcher, err);
    fetch_close(fetcher);
    checkpoint_free(&checkpoint);
    return rc;
}

const struct command command_evaluate = {
    .name = "evaluate",
    .summary = "score a trained model on labelled rows",
    .help = "Usage: lockstep evaluate RUN|CHECKPOINT --data PATH [OPTION]...\n\n"
            "Prints test/loss, and test/accuracy, test/auc or test/rmse as they apply.\n"
            "RUN is a UID or [namespace/]name, which means the latest run of that name.\n\n"
            "  --data PATH      a file, folder, glob or URL, with the columns that the training data had\n"
            "  --labels PATH    for IDX, the file of labels\n"
            "  --format FORMAT  as in a manifest; detected when absent\n"
            "  --checksum SUM   for a URL, what the download must hash to, as sha256:HEX\n"
            "  --set FIELD=VALUE  replace the run's spec.data.filter, spec.data.labelMap or spec.data.csv\n"
            "  --json           print one JSON object\n\n"
            "Example: lockstep evaluate census --data held-out.svm\n",
    .run = evaluate,
};
