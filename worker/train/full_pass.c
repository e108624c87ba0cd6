#include "worker/train/full_pass.h"

#include <stdlib.h>
#include <string.h>

#include "base/memory.h"

ls_status full_pass_init(struct full_pass *pass, const struct job *job, struct ls_error *err)
{
    const struct dataset *data = &job->splits[SPLIT_TRAIN].data;
    size_t capacity = network_capacity(job->network), batches = 1;
    if (data->layout ==
        DATASET_SPARSE) { /* A round must outweigh the sweep over all features that ends it. */
        size_t entries_per_batch = data->row_starts[data->rows] * capacity / data->rows + 1;
        batches += 4 * data->features / entries_per_batch;
    }
    *pass = (struct full_pass){ .job = job, .rows_per_round = batches * capacity };
    pass->totals = memory_large(job->model.parameter_count, sizeof(double), "the gradient", err);
    if (!pass->totals)
        return LS_RETRY;
    return collective_allocate(job->gang, job->model.parameter_count, BUFFER_PER_RANK, &pass->gradient, err);
}

void full_pass_free(struct full_pass *pass)
{
    free(pass->totals);
    pass->totals = NULL;
}

/* Ranks take whole batches, so that the worker count hardly changes the rounding. */
static struct slice own_rows(const struct job *job)
{
    size_t rows = job->splits[SPLIT_TRAIN].data.rows, capacity = network_capacity(job->network);
    struct slice batches = job_share(job, (rows + capacity - 1) / capacity);
    return (struct slice){ LS_MIN(batches.begin * capacity, rows), LS_MIN(batches.end * capacity, rows) };
}

/* Leaves the totals zero for the next pass. */
static void publish_means(struct full_pass *pass)
{
    double share = 1 / (double)pass->job->splits[SPLIT_TRAIN].data.rows;
    for (size_t i = 0; i < pass->job->model.parameter_count; i++) {
        pass->gradient->values[i] = (float)(pass->totals[i] * share);
        pass->totals[i] = 0;
    }
}

static double sum_round(struct full_pass *pass, const float *parameters, size_t begin, size_t end)
{
    const struct job *job = pass->job;
    size_t capacity = network_capacity(job->network);
    struct gradient gradient = gradient_flat(&job->model, pass->gradient->values);
    double loss = 0;
    for (size_t first = begin; first < end; first += capacity) {
        network_load_range(job->network, &job->splits[SPLIT_TRAIN], first, LS_MIN(capacity, end - first));
        network_forward(job->network, parameters);
        loss += network_loss(job->network, 1);
        network_backward(job->network, parameters, &gradient, first > begin);
        job_tick(job);
    }
    for (size_t i = 0; i < job->model.parameter_count; i++)
        pass->totals[i] += pass->gradient->values[i];
    return loss;
}

double full_pass_gradient(struct full_pass *pass, const float *parameters, struct step_outcome *outcome)
{
    struct slice rows = own_rows(pass->job);
    double loss = 0;
    step_lap(outcome, PART_SYNC);
    for (size_t first = rows.begin; first < rows.end; first += pass->rows_per_round)
        loss += sum_round(pass, parameters, first, LS_MIN(first + pass->rows_per_round, rows.end));
    publish_means(pass);
    step_lap(outcome, PART_COMPUTE);
    return loss / (double)pass->job->splits[SPLIT_TRAIN].data.rows;
}

void full_pass_input_squares(struct full_pass *pass)
{
    const struct dataset *data = &pass->job->splits[SPLIT_TRAIN].data;
    const struct model *model = &pass->job->model;
    struct slice rows = own_rows(pass->job);
    bool sparse = data->layout == DATASET_SPARSE;
    size_t begin = sparse ? data->row_starts[rows.begin] : rows.begin * data->features;
    size_t end = sparse ? data->row_starts[rows.end] : rows.end * data->features;
    for (size_t at = begin; at < end; at++) {
        double value = data->layout == DATASET_BYTES ? data->bytes[at] / 255.0 : data->values[at];
        pass->totals[(sparse ? data->columns[at] : at % data->features) * model->outputs] += value * value;
    }
    for (size_t i = 0; i < model->features * model->outputs; i++)
        pass->totals[i] = pass->totals[i - i % model->outputs];
    for (size_t i = 0; model->intercept && i < model->outputs; i++)
        pass->totals[model->layers[0].bias + i] = (double)(rows.end - rows.begin);
    publish_means(pass);
}
