#include "run/progress.h"

void progress_read(struct run_progress *progress, const cJSON *document)
{
    *progress = (struct run_progress){
        .step = json_integer(document, "step", 0),
        .total_steps = json_integer(document, "totalSteps", 0),
        .epoch = json_number(document, "epoch", 0),
        .samples_per_second = json_number(document, "samplesPerSecond", 0),
        .awaited_rank = (int)json_integer(document, "awaitedRank", -1),
        .ticks = json_integer(document, "ticks", 0),
        .seconds_since_progress = json_number(document, "secondsSinceProgress", 0),
    };
    progress->has_loss = json_to_number(json_get(document, "loss"), &progress->loss);
    TEXT_COPY(progress->activity, json_string(document, "activity", NULL));
}

cJSON *progress_write(const struct run_progress *progress)
{
    cJSON *document = cJSON_CreateObject();
    json_set_string(document, "activity", progress->activity);
    json_set_number(document, "step", (double)progress->step);
    json_set_number(document, "totalSteps", (double)progress->total_steps);
    json_set_number(document, "epoch", progress->epoch);
    if (progress->has_loss)
        json_set_number(document, "loss", progress->loss);
    json_set_number(document, "samplesPerSecond", progress->samples_per_second);
    json_set_number(document, "awaitedRank", progress->awaited_rank);
    json_set_number(document, "ticks", (double)progress->ticks);
    json_set_number(document, "secondsSinceProgress", progress->seconds_since_progress);
    return document;
}
