#include "worker/evaluation.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/memory.h"
#include "worker/math/auc.h"

enum { ROWS_AT_A_TIME = 128 }; /* More is no faster, and touches memory that training may never need. */
enum { SUM_LOSS, SUM_CORRECT, SUM_PENALTY, SUM_COUNT };

ls_status evaluator_init(struct evaluator *evaluator, const struct job *job, struct ls_error *err)
{
    size_t rows = LS_MAX(job->splits[SPLIT_VALIDATION].data.rows, job->splits[SPLIT_TEST].data.rows);
    *evaluator = (struct evaluator){ .job = job };
    if (job->model.classes != 2 || rows == 0)
        return LS_OK;
    evaluator->keys = memory_large(2 * rows, sizeof *evaluator->keys, "the scores", err);
    if (!evaluator->keys)
        return LS_RETRY;
    if (!job->gang) {
        evaluator->scores = memory_large(rows, sizeof(float), "the scores", err);
        return evaluator->scores ? LS_OK : LS_RETRY;
    }
    ls_status rc = collective_allocate(job->gang, rows, BUFFER_PER_RANK, &evaluator->gathered, err);
    if (rc == LS_OK)
        evaluator->scores = evaluator->gathered->values;
    return rc;
}

void evaluator_free(struct evaluator *evaluator)
{
    if (!evaluator->gathered)
        free(evaluator->scores);
    free(evaluator->keys);
    *evaluator = (struct evaluator){ 0 };
}

static void score_rows(const struct job *job, const struct examples *examples, const float *parameters,
                       float *scores, double sums[SUM_COUNT])
{
    struct slice own = collective_slice(examples->data.rows, job->rank, job->workers);
    size_t capacity = LS_MIN(network_capacity(job->network), ROWS_AT_A_TIME);
    for (size_t first = own.begin; first < own.end; first += capacity) {
        size_t count = LS_MIN(capacity, own.end - first);
        network_load_range(job->network, examples, first, count);
        const float *outputs = network_forward(job->network, parameters);
        for (size_t row = first; job->model.classes && row < first + count;
             row++, outputs += job->model.outputs) {
            sums[SUM_CORRECT] +=
                model_predicted_class(&job->model, outputs) == (size_t)examples->targets[row];
            if (scores)
                scores[row] = *outputs;
        }
        sums[SUM_LOSS] += network_loss(job->network, 1);
        job_tick(job);
    }
}

static void set_figure(struct run_result *figures, enum split split, const char *name, double value)
{
    char full_name[sizeof figures->metrics->name];
    snprintf(full_name, sizeof full_name, "%s/%s", split_names[split], name);
    result_set_metric(figures, full_name, value);
}

ls_status evaluator_score(struct evaluator *evaluator, enum split split, const float *parameters,
                          struct run_result *figures, struct ls_error *err)
{
    const struct job *job = evaluator->job;
    const struct examples *examples = &job->splits[split];
    float *scores = split == SPLIT_TRAIN ? NULL : evaluator->scores;
    size_t rows = examples->data.rows;
    double sums[SUM_COUNT] = { 0 };
    score_rows(job, examples, parameters, scores, sums);
    if (split == SPLIT_TRAIN) {
        struct slice own = collective_slice(job->model.weight_count, job->rank, job->workers);
        sums[SUM_PENALTY] = model_penalty(&job->model, &job->spec->model, parameters, own.begin, own.end);
    }
    ls_status rc =
        scores && job->gang ? collective_all_gather(job->gang, evaluator->gathered, rows, err) : LS_OK;
    if (rc == LS_OK && job->gang)
        rc = collective_sum(job->gang, sums, SUM_COUNT, err);
    if (rc != LS_OK)
        return rc;

    double loss = sums[SUM_LOSS] / (double)rows;
    set_figure(figures, split, "loss", loss);
    if (split == SPLIT_TRAIN)
        set_figure(figures, split, "objective", loss + sums[SUM_PENALTY]);
    else if (job->model.classes)
        set_figure(figures, split, "accuracy", sums[SUM_CORRECT] / (double)rows);
    else
        set_figure(figures, split, "rmse", sqrt(2 * loss));
    if (scores)
        set_figure(figures, split, "auc", auc_compute(scores, examples->targets, rows, evaluator->keys));
    return LS_OK;
}
