#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/cpu.h"
#include "base/memory.h"
#include "cli/command.h"
#include "cli/trained.h"
#include "worker/evaluation.h"

static ls_status score(const struct checkpoint *checkpoint, const struct spec_source *source,
                       struct run_result *figures, struct ls_error *err)
{
    struct run_spec spec;
    spec_read(&spec, checkpoint->description);
    struct job job = {
        .spec = &spec, .workers = 1, .model = checkpoint->model, .classes = checkpoint->classes
    };
    cJSON *columns = json_copy(json_get(checkpoint->description, "columns"));
    struct dataset_request request = {
        .source = *source,
        .folder = ".",
        .columns = &columns,
        .label = spec.data.label,
        .features = spec.data.features,
        .threads = LS_MAX((int)cpu_allowance(), 1),
    };
    struct dataset data = { 0 };
    struct evaluator evaluator = { 0 };
    ls_status rc = dataset_load(&request, &data, err);
    cJSON_Delete(columns);
    if (rc != LS_OK)
        return rc;
    rc = examples_make(&job.splits[SPLIT_TEST], &data, &job.model, &job.classes, err);
    if (rc != LS_OK)
        ls_error_prefix(err, "%s", source->path);
    if (rc == LS_OK)
        rc = network_new(&job.model, data.layout != DATASET_SPARSE, &job.network, err);
    if (rc == LS_OK)
        rc = evaluator_init(&evaluator, &job, err);
    if (rc == LS_OK)
        rc = evaluator_score(&evaluator, SPLIT_TEST, checkpoint->parameters, figures, err);
    evaluator_free(&evaluator);
    network_free(job.network);
    free(job.splits[SPLIT_TEST].targets);
    dataset_free(&data);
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
    struct option_list models = { 0 };
    struct spec_source source = { 0 };
    bool as_json = false;
    const struct option_spec options[] = {
        { "data", .text = &source.path },
        { "labels", .text = &source.labels },
        { "format", .text = &source.format },
        { "json", .flag = &as_json },
        { 0 },
    };
    struct checkpoint checkpoint = { 0 };
    struct run_result figures = { 0 };
    ls_status rc = options_parse(argc, argv, options, &models, err);
    if (rc == LS_OK && (models.count != 1 || !source.path))
        rc = ls_fail(err, LS_INVALID, "give one run or checkpoint, and --data PATH");
    if (rc == LS_OK)
        rc = trained_load(models.items[0], &checkpoint, err);
    if (rc == LS_OK)
        rc = score(&checkpoint, &source, &figures, err);
    if (rc == LS_OK)
        print_figures(&figures, as_json);
    checkpoint_free(&checkpoint);
    return rc;
}

const struct command command_evaluate = {
    .name = "evaluate",
    .summary = "score a trained model on labelled rows",
    .help =
        "Usage: lockstep evaluate RUN|CHECKPOINT --data PATH [--labels PATH] [--format FORMAT] [--json]\n\n"
        "Prints test/loss, and test/accuracy, test/auc or test/rmse as they apply.\n"
        "RUN is a UID or [namespace/]name, which means the latest run of that name.\n\n"
        "  --data PATH      a file, folder or glob, with the columns that the training data had\n"
        "  --labels PATH    for IDX, the file of labels\n"
        "  --format FORMAT  libsvm, idx, csv or hdf5; detected when absent\n"
        "  --json           print one JSON object\n\n"
        "Example: lockstep evaluate census --data held-out.svm\n",
    .run = evaluate,
};
