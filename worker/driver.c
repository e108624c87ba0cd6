#include "worker/driver.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

#include "base/log.h"
#include "base/memory.h"
#include "worker/advice.h"
#include "worker/checkpoint/keeper.h"
#include "worker/checkpoint/resume.h"
#include "worker/checkpoint/warm_start.h"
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
    struct keeper keeper;
    bool advised;
    double began, logged; /* Monotonic seconds. `began` makes up for earlier attempts. */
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

static int64_t steps_between_evaluations(const struct driver *d)
{
    return d->job->spec->evaluate_every_steps ? d->job->spec->evaluate_every_steps
                                              : d->trainer->steps_per_epoch;
}

/* The next step at which the spec asks for something that needs all ranks. */
static int64_t horizon(const struct driver *d)
{
    int64_t step = d->record->result.step, next = d->trainer->total_steps;
    const int64_t intervals[] = { steps_between_evaluations(d), d->job->spec->checkpoint.every_steps };
    for (size_t i = 0; i < LS_COUNT(intervals); i++)
        if (intervals[i])
            next = LS_MIN(next, (step / intervals[i] + 1) * intervals[i]);
    return next;
}

/* Evaluates and reports as the step calls for, whatever else happens at it: so a checkpoint changes no
 * result. */
static ls_status review(struct driver *d, const struct step_outcome *outcome, struct run_result *figures,
                        bool *last, struct ls_error *err)
{
    bool report_due = meter_add(&d->meter, outcome);
    int64_t step = d->record->result.step;
    *last = step >= d->trainer->total_steps || outcome->converged;
    bool evaluation_due = *last || (!outcome->apart && step % steps_between_evaluations(d) == 0);
    if (outcome->apart && !isfinite(outcome->loss))
        return refuse_divergence(d, outcome->loss, err);
    if (!report_due && !evaluation_due && isfinite(outcome->loss))
        return LS_OK;
    if (outcome->exact) {
        result_set_metric(figures, "train/loss", outcome->loss);
        result_set_metric(figures, "train/objective", outcome->objective);
    }
    ls_status rc = evaluation_due && isfinite(outcome->loss) ? evaluate(d, figures, last, err) : LS_OK;
    if (rc != LS_OK)
        return rc;
    meter_report(&d->meter, figures);
    if (!isfinite(d->meter.progress.loss))
        return refuse_divergence(d, d->meter.progress.loss, err);
    if (!d->advised && d->job->rank == 0)
        d->advised = advise_on_slow_sync(d->job, &d->meter);
    if (*last && d->job->rank == 0)
        advise_on_result(d->job, &d->meter, outcome);
    return LS_OK;
}

/* Ranks a checkpoint by the goal's metric if that is on held-out rows, or else by their loss. */
static ls_status score(struct driver *d, struct run_result *figures, bool in_a_hurry, struct shelf_note *note,
                       struct ls_error *err)
{
    const struct spec_goal *goal = &d->job->spec->goal;
    bool by_goal = goal->metric && !text_starts_with(goal->metric, "train/");
    bool on_validation = by_goal ? text_starts_with(goal->metric, "validation/")
                                 : d->job->splits[SPLIT_VALIDATION].data.rows > 0;
    enum split split = on_validation ? SPLIT_VALIDATION : SPLIT_TEST;
    const char *name = by_goal ? goal->metric : on_validation ? "validation/loss" : "test/loss";
    ls_status rc = LS_OK;
    if (d->job->splits[split].data.rows && !result_metric(figures, name) && !in_a_hurry)
        rc = evaluator_score(&d->evaluator, split, d->trainer->parameters, figures, err);
    const double *value = result_metric(figures, name);
    note->has_score = value != NULL;
    if (value)
        note->score = by_goal && goal->at_least ? -*value : *value;
    return rc;
}

static ls_status save(struct driver *d, enum save_kind kind, struct run_result *figures, struct ls_error *err)
{
    struct shelf_note note = { .result = d->record->result,
                               .elapsed_seconds = clock_monotonic_seconds() - d->began };
    meter_set_activity(&d->meter, "saving");
    ls_status rc = score(d, figures, kind == SAVE_TO_STOP, &note, err);
    atomic_store(&d->setup->stop->saving, true);
    if (rc == LS_OK)
        rc = keeper_save(&d->keeper, kind, &note, &d->record->result, err);
    atomic_store(&d->setup->stop->saving, false);
    meter_set_activity(&d->meter, "training");
    return rc;
}

/* Acts on the votes of ranks that are together, and sets the record's outcome once there is no step to
 * follow. */
static ls_status settle(struct driver *d, const struct step_outcome *outcome, bool stopping, bool last,
                        struct run_result *figures, struct ls_error *err)
{
    int64_t every = d->job->spec->checkpoint.every_steps;
    if (last) {
        d->record->outcome = EXIT_DONE;
        return save(d, SAVE_FINAL, figures, err);
    }
    if (outcome->votes[VOTE_STOP] > 0) {
        d->record->outcome = EXIT_STOPPED;
        d->record->blamed_rank =
            stopping ? d->job->rank : (int)(outcome->votes[VOTE_STOPPING_RANKS] / outcome->votes[VOTE_STOP]);
        return save(d, SAVE_TO_STOP, figures, err);
    }
    bool due = outcome->votes[VOTE_SAVE] > 0 || (every && outcome->step % every == 0);
    return due ? save(d, SAVE_PERIODIC, figures, err) : LS_OK;
}

static ls_status take_step(struct driver *d, struct ls_error *err)
{
    struct stop_control *stop = d->setup->stop;
    struct step_outcome outcome = { .horizon = horizon(d),
                                    .step = d->record->result.step + 1,
                                    .lap_start = clock_monotonic_seconds() };
    struct run_result figures;
    double began = outcome.lap_start;
    bool stopping = atomic_load(&stop->requested), last = false;
    outcome.votes[VOTE_SAVE] = keeper_wants(&d->keeper);
    outcome.votes[VOTE_STOP] = stopping;
    outcome.votes[VOTE_STOPPING_RANKS] = stopping ? (float)d->job->rank : 0;
    figures.metric_count = 0; /* Clearing all of it would take longer than a small model's step. */
    ls_status rc = d->trainer->ops->step(d->trainer, d->record->result.step, &outcome, err);
    job_tick(d->job);
    if (rc == LS_OK)
        rc = review(d, &outcome, &figures, &last, err);
    if (rc != LS_OK)
        return rc;
    long long step_ms = (long long)(1000 * (outcome.lap_start - began));
    if (step_ms > atomic_load(&stop->longest_step_ms))
        atomic_store(&stop->longest_step_ms, step_ms);
    return outcome.apart ? LS_OK : settle(d, &outcome, stopping, last, &figures, err);
}

static ls_status open_trainer(struct driver *d, const struct resume_point *point, struct ls_error *err)
{
    struct job *job = d->setup->job;
    const struct trainer_ops *ops =
        text_equal(job->spec->optimizer.type, "lbfgs") ? &trainer_lbfgs : &trainer_minibatch;
    float *first = NULL;
    ls_status rc = LS_OK;
    if (job->spec->checkpoint.from && !point->path)
        rc = warm_start_load(job, d->setup->identity, &first, err);
    job->first_parameters = first;
    if (rc == LS_OK)
        rc = ops->open(job, &d->trainer, err);
    job->first_parameters = NULL;
    free(first);
    if (rc == LS_OK)
        rc = keeper_init(&d->keeper, d->trainer, d->setup->identity, err);
    return rc == LS_OK && point->path ? resume_restore(&d->keeper.snapshot, point, err) : rc;
}

static ls_status train(struct driver *d, const struct resume_point *point, struct ls_error *err)
{
    ls_status rc = evaluator_init(&d->evaluator, d->job, err);
    if (rc == LS_OK)
        rc = open_trainer(d, point, err);
    if (rc != LS_OK)
        return rc;
    d->meter = (struct meter){
        .reporter = d->setup->reporter,
        .trainer = d->trainer,
        .result = &d->record->result,
        .speaks_for_gang = d->job->rank == 0,
    };
    meter_set_activity(&d->meter, "training");
    d->began = clock_monotonic_seconds() - point->note.elapsed_seconds;
    atomic_store(&d->setup->stop->training, true);
    while (rc == LS_OK && d->record->outcome == EXIT_UNKNOWN)
        rc = take_step(d, err);
    return rc;
}

ls_status driver_train(const struct driver_setup *setup, struct exit_record *record, struct ls_error *err)
{
    struct driver *d = memory_new(1, sizeof *d);
    const struct resume_point *point = setup->point;
    d->setup = setup;
    d->job = d->keeper.job = setup->job;
    d->record = record;
    d->keeper.spec_document = setup->spec_document;
    d->keeper.reporter = setup->reporter;
    ls_status rc = check_goal_is_measured(d->job, err);
    if (rc == LS_OK && point->finished)
        record->outcome = EXIT_DONE;
    else if (rc == LS_OK)
        rc = train(d, point, err);
    keeper_free(&d->keeper, &record->result);
    if (d->trainer)
        d->trainer->ops->close(d->trainer);
    evaluator_free(&d->evaluator);
    free(d);
    return rc;
}
