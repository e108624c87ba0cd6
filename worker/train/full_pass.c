#include "worker/train/full_pass.h"

#include <stdlib.h>
#include <string.h>

#include "base/memory.h"

/* Ranks take whole batches, so that the worker count hardly changes the rounding. */
static struct slice own_rows(const struct job *job)
{
    size_t rows = job->splits[SPLIT_TRAIN].data.rows, capacity = network_capacity(job->network);
    struct slice batches = job_share(job, (rows + capacity - 1) / capacity);
    return (struct slice){ LS_MIN(batches.begin * capacity, rows), LS_MIN(batches.end * capacity, rows) };
}

static double dense_value(const struct dataset *data, size_t row, size_t feature)
{
    size_t at = row * data->features + feature;
    return data->layout == DATASET_BYTES ? (float)data->bytes[at] * (1.0F / 255) : data->values[at];
}

static ls_status find_means(struct full_pass *pass, struct ls_error *err)
{
    const struct dataset *data = &pass->job->splits[SPLIT_TRAIN].data;
    struct slice rows = own_rows(pass->job);
    pass->means = memory_large(data->features, sizeof(float), "the features' means", err);
    pass->shifted = memory_large(pass->job->model.parameter_count, sizeof(float), "the model", err);
    if (!pass->means || !pass->shifted)
        return LS_RETRY;
    for (size_t row = rows.begin; row < rows.end; row++)
        for (size_t feature = 0; feature < data->features; feature++)
            pass->totals[feature] += dense_value(data, row, feature);
    ls_status rc = collective_sum(pass->job->gang, pass->totals, data->features, err);
    for (size_t feature = 0; feature < data->features; feature++) {
        pass->means[feature] = (float)(pass->totals[feature] / (double)data->rows);
        pass->totals[feature] = 0;
    }
    return rc;
}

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
    ls_status rc =
        collective_allocate(job->gang, job->model.parameter_count, BUFFER_PER_RANK, &pass->gradient, err);
    bool centred = data->layout != DATASET_SPARSE && job->model.layer_count == 1 && job->model.intercept;
    return rc == LS_OK && centred ? find_means(pass, err) : rc;
}

void full_pass_free(struct full_pass *pass)
{
    free(pass->totals);
    free(pass->means);
    free(pass->shifted);
    *pass = (struct full_pass){ 0 };
}

const float *full_pass_shift(struct full_pass *pass, const float *parameters, enum shift shift)
{
    if (!pass->means)
        return parameters;
    const struct layer *layer = &pass->job->model.layers[0];
    memcpy(pass->shifted, parameters, pass->job->model.parameter_count * sizeof(float));
    for (size_t output = 0; output < layer->outputs; output++) {
        double bias = parameters[layer->bias + output];
        for (size_t feature = 0; feature < layer->inputs; feature++)
            bias += (double)shift * pass->means[feature] *
                    parameters[layer->weights + feature * layer->outputs + output];
        pass->shifted[layer->bias + output] = (float)bias;
    }
    return pass->shifted;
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
        if (pass->means)
            network_centre(job->network, pass->means);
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
    for (size_t row = rows.begin; row < rows.end; row++) {
        if (data->layout == DATASET_SPARSE) {
            for (uint64_t at = data->row_starts[row]; at < data->row_starts[row + 1]; at++)
                pass->totals[data->columns[at] * model->outputs] +=
                    (double)data->values[at] * data->values[at];
            continue;
        }
        for (size_t feature = 0; feature < data->features; feature++) {
            float value = (float)dense_value(data, row, feature) - (pass->means ? pass->means[feature] : 0);
            pass->totals[feature * model->outputs] += (double)value * value;
        }
    }
    for (size_t i = 0; i < model->features * model->outputs; i++)
        pass->totals[i] = pass->totals[i - i % model->outputs];
    for (size_t i = 0; model->intercept && i < model->outputs; i++)
        pass->totals[model->layers[0].bias + i] = (double)(rows.end - rows.begin);
    publish_means(pass);
}
