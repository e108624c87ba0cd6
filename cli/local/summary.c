#include "cli/local/summary.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void print_json(const struct run *run)
{
    const struct run_status *status = &run->status;
    const struct run_result *result = &status->result;
    cJSON *summary = cJSON_CreateObject();
    json_set_string(summary, "name", run->name);
    json_set_string(summary, "uid", run->uid);
    json_set_string(summary, "phase", run_phase_names[status->phase]);
    json_set_string(summary, "reason", status->reason);
    json_set_string(summary, "message", status->message);
    json_set_bool(summary, "recorded", status->recorded);
    json_set_number(summary, "attempts", status->attempt + 1);
    json_set_number(summary, "steps", (double)result->step);
    json_set_number(summary, "samples", (double)result->samples);
    json_set_number(summary, "trainSeconds", result->train_seconds);
    json_set_number(summary, "samplesPerSecond",
                    result->train_seconds > 0 ? (double)result->samples / result->train_seconds : 0);
    json_set(summary, "secondsToGoal",
             result->seconds_to_goal > 0 ? cJSON_CreateNumber(result->seconds_to_goal) : cJSON_CreateNull());
    cJSON *metrics = json_set(summary, "metrics", cJSON_CreateObject());
    for (size_t i = 0; i < result->metric_count; i++)
        cJSON_AddNumberToObject(metrics, result->metrics[i].name, result->metrics[i].value);
    json_set(summary, "checkpoint",
             *result->checkpoint ? cJSON_CreateString(result->checkpoint) : cJSON_CreateNull());
    char *text = json_print(summary);
    puts(text);
    free(text);
    cJSON_Delete(summary);
}

static void print_summary(const struct run *run)
{
    const struct run_result *result = &run->status.result;
    int width = 20;
    for (size_t i = 0; i < result->metric_count; i++)
        width = LS_MAX(width, (int)strlen(result->metrics[i].name));
    printf("%s succeeded: %s\n", run->name, run->status.message);
    for (const struct run_metric *metric = result->metrics; metric < result->metrics + result->metric_count;
         metric++)
        if (!text_starts_with(metric->name, "time/") && !text_equal(metric->name, "samples_per_second"))
            printf("  %-*s %.6g\n", width, metric->name, metric->value);
    if (result->train_seconds > 0)
        printf("  %-*s %.0f\n", width, "samples a second", (double)result->samples / result->train_seconds);
    printf("  %-*s %s\n", width, "uid", run->uid);
    if (*result->checkpoint)
        printf("  %-*s %s\n", width, "checkpoint", result->checkpoint);
}

ls_status summary_print(const struct run *run, bool as_json, struct ls_error *err)
{
    const struct run_status *status = &run->status;
    if (as_json)
        print_json(run);
    else if (status->phase == PHASE_SUCCEEDED)
        print_summary(run);
    if (status->phase == PHASE_SUCCEEDED || status->phase == PHASE_SUSPENDED)
        return LS_OK;
    ls_error_set(err, "%s failed (%s): %s", run->name, status->reason, status->message);
    return text_equal(status->reason, "InvalidData") ? LS_INVALID : LS_IO;
}
