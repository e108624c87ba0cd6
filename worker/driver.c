#include "worker/driver.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

#include "base/log.h"
#include "run/layout.h"
#include "worker/advice.h"
#include "worker/checkpoint/checkpoint.h"
#include "worker/evaluation.h"
#include "worker/meter.h"

enum { LOG_EVERY_SECONDS = 5 };

struct driver {
    const struct driver_setup *setup;
    const struct job *job;
    struct exit_record *record;
    struct trainer *trainer;
    struct evaluator evaluator;
    struct meter meter;
    bool advised;
    double began, logged; /* Monotonic seconds. */
};

static ls_status check_goal_is_measured(const struct job *job, struct ls_error *err)
{
    const char *metric = job->spec->goal.metric;
    if (metric && text_ends_with(metric, "/auc") && job->model.classes != 2)
        return ls_fail(err, LS_INVALID, "spec.goal.metric: %s needs two classes, and the data has %zu",
                       metric, job->model.classes);
    return LS_OK;
}

static bool goal_is_met(const struct spec_goal *goal, const struct run_result *figures)
{
    const double *value = goal->metric ? result_metric(figures, goal->metric) : NULL;
    return value && (goal->at_least ? *value >= goal->value : *value <= goal->value);
}

static void log_figures(struct driver *d, const struct run_result *figures)
{
    struct text line = { 0 };
    text_printf(&line, "step %" PRId64 " of %" PRId64, d->record->result.step, d->trainer->total_steps);
    for (size_t i = 0; i < figures->metric_count; i++)
        text_printf(&line, ", %s %.6g", figures->metrics[i].name, figures->metrics[i].value);
    log_info("%s", line.data);
    text_free(&line);
    d->logged = clock_monotonic_seconds();
}

static ls_status score_training_rows(struct driver *d, struct run_result *figures, struct ls_error *err)
{
    if (result_metric(figures, "train/objective"))
        return LS_OK;
    return evaluator_score(&d->evaluator, SPLIT_TRAIN, d->trainer->parameters, figures, err);
}

/* Adds to `figures`, and sets *last if the goal is met. A pass over the training rows costs a third of an
 * epoch, so it is made only for a goal on them, and at the end. */
static ls_status evaluate(struct driver *d, struct run_result *figures, bool *last, struct ls_error *err)
{
    const struct spec_goal *goal = &d->job->spec->goal;
    ls_status rc = LS_OK;
    meter_set_activity(&d->meter, "evaluating");
    if (goal->metric && text_starts_with(goal->metric, "train/"))
        rc = score_training_rows(d, figures, err);
    for (int split = SPLIT_VALIDATION; split < SPLIT_COUNT && rc == LS_OK; split++)
        if (d->job->splits[split].data.rows)
            rc = evaluator_score(&d->evaluator, (enum split)split, d->trainer->parameters, figures, err);
    if (rc == LS_OK && goal_is_met(goal, figures)) {
        d->record->result.seconds_to_goal = clock_monotonic_seconds() - d->began;
        *last = true;
    }
    if (rc == LS_OK && *last)
        rc = score_training_rows(d, figures, err);
    if (rc == LS_OK && (*last || clock_monotonic_seconds() >= d->logged + LOG_EVERY_SECONDS))
        log_figures(d, figures);
    meter_set_activity(&d->meter, "training");
    return rc;
}

static ls_status refuse_divergence(struct driver *d, double loss, struct ls_error *err)
{
    char number[TEXT_NUMBER_SIZE];
    TEXT_COPY(d->record->reason, "Diverged");
    return ls_fail(err, LS_INVALID, "the loss stopped being finite: it is %s at step %" PRId64 "; %s",
                   text_from_number(number, loss), d->record->result.step,
                   d->trainer->ops == &trainer_lbfgs
                       ? "scale the features and labels down"
                       : "lower spec.optimizer.learningRate, or scale the features");
}

static ls_status take_step(struct driver *d, bool *last, struct ls_error *err)
{
    struct trainer *trainer = d->trainer;
    struct step_outcome outcome = { .lap_start = clock_monotonic_seconds() };
    ls_status rc = trainer->ops->step(trainer, d->record->result.step, &outcome, err);
    if (rc != LS_OK)
        return rc;
    job_tick(d->job);
    bool report_due = meter_add(&d->meter, &outcome);
    int64_t step = d->record->result.step, every = d->job->spec->evaluate_every_steps;
    *last = step >= trainer->total_steps || outcome.converged;
    bool evaluation_due = *last || step % (every ? every : trainer->steps_per_epoch) == 0;
    if (!report_due && !evaluation_due && isfinite(outcome.loss))
        return LS_OK;

    struct run_result figures = { 0 };
    if (outcome.exact) {
        result_set_metric(&figures, "train/loss", outcome.loss);
        result_set_metric(&figures, "train/objective", outcome.objective);
    }
    if (evaluation_due && isfinite(outcome.loss))
        rc = evaluate(d, &figures, last, err);
    if (rc != LS_OK)
        return rc;
    meter_report(&d->meter, &figures);
    if (!d->advised && d->job->rank == 0)
        d->advised = advise_on_slow_sync(d->job, &d->meter);
    if (!isfinite(d->meter.progress.loss))
        return refuse_divergence(d, d->meter.progress.loss, err);
    if (*last && d->job->rank == 0)
        advise_on_result(d->job, &d->meter, &outcome);
    return LS_OK;
}

static ls_status save(struct driver *d, struct ls_error *err)
{
    const struct identity *identity = d->setup->identity;
    struct checkpoint checkpoint = {
        .description = checkpoint_describe(d->setup->spec_document, d->job),
        .step = d->record->result.step,
        .model = d->job->model,
        .classes = d->job->classes,
        .parameters = (float *)d->trainer->parameters,
    };
    struct checkpoint_file file;
    char *path = layout_checkpoint(identity->run_folder, identity->attempt, checkpoint.step);
    ls_status rc = checkpoint_save(&checkpoint, path, &file, err);
    if (rc == LS_OK) {
        cJSON *reference = cJSON_CreateObject();
        json_set_number(reference, "step", (double)checkpoint.step);
        json_set_string(reference, "path", path);
        json_set_number(reference, "bytes", (double)file.bytes);
        json_set_string(reference, "checksum", file.checksum);
        reporter_post(d->setup->reporter, "/v1/checkpoints", reference);
        TEXT_COPY(d->record->result.checkpoint, path);
        log_info("saved %s", path);
    }
    cJSON_Delete(checkpoint.description);
    free(path);
    return rc;
}

static ls_status train_and_save(struct driver *d, struct ls_error *err)
{
    d->meter = (struct meter){
        .reporter = d->setup->reporter,
        .trainer = d->trainer,
        .result = &d->record->result,
        .speaks_for_gang = d->job->rank == 0,
    };
    meter_set_activity(&d->meter, "training");
    d->began = clock_monotonic_seconds();
    ls_status rc = LS_OK;
    for (bool last = false; rc == LS_OK && !last;)
        rc = take_step(d, &last, err);
    if (rc != LS_OK)
        return rc;
    meter_set_activity(&d->meter, "saving");
    if (d->job->rank == 0)
        rc = save(d, err);
    return rc == LS_OK ? collective_barrier(d->job->gang, err) : rc;
}

ls_status driver_train(const struct driver_setup *setup, struct exit_record *record, struct ls_error *err)
{
    const struct job *job = setup->job;
    const struct trainer_ops *ops =
        text_equal(job->spec->optimizer.type, "lbfgs") ? &trainer_lbfgs : &trainer_minibatch;
    struct driver d = { .setup = setup, .job = job, .record = record };
    ls_status rc = check_goal_is_measured(job, err);
    if (rc == LS_OK)
        rc = evaluator_init(&d.evaluator, job, err);
    if (rc == LS_OK)
        rc = ops->open(job, &d.trainer, err);
    if (rc == LS_OK) {
        rc = train_and_save(&d, err);
        ops->close(d.trainer);
    }
    evaluator_free(&d.evaluator);
    return rc;
}
