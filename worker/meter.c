#include "worker/meter.h"

#include <string.h>

enum { REPORTS_PER_RUN = 1000, MOST_STEPS_BETWEEN = 1000, FEWEST_SECONDS_APART = 3 };

void meter_note_step(struct meter *meter)
{
    meter->progress.step = meter->result->step;
    meter->progress.total_steps = meter->trainer->total_steps;
    meter->progress.epoch = (double)meter->result->step / (double)meter->trainer->steps_per_epoch;
    reporter_progress(meter->reporter, &meter->progress);
}

bool meter_add(struct meter *meter, const struct step_outcome *outcome)
{
    struct run_result *result = meter->result;
    int64_t before = result->step;
    result->step = outcome->step;
    if (before == 0)
        meter->first_loss = outcome->loss;
    bool first_of_attempt = meter->steps == 0 && !meter->progress.has_loss;
    result->samples += (int64_t)outcome->rows;
    meter->steps += result->step - before;
    meter->rows += outcome->rows;
    meter->apart = outcome->apart;
    /* After a leap, the loss is still that of one batch. */
    double weight = (double)outcome->rows / (double)LS_MAX(result->step - before, 1);
    meter->weighted_loss += outcome->loss * weight;
    meter->loss_weight += weight;
    for (int part = 0; part < PART_COUNT; part++) {
        meter->seconds[part] += outcome->seconds[part];
        meter->run_seconds[part] += outcome->seconds[part];
        result->train_seconds += outcome->seconds[part];
    }
    meter_note_step(meter);
    int64_t every = LS_MIN(LS_MAX(meter->trainer->total_steps / REPORTS_PER_RUN, 1), MOST_STEPS_BETWEEN);
    return result->step > before && (first_of_attempt || result->step / every > before / every ||
                                     (meter->owes_rates && !meter->apart));
}

static void report(struct meter *meter, const char *name, double value, bool from_every_rank)
{
    result_set_metric(meter->result, name, value);
    if (from_every_rank || meter->speaks_for_gang)
        reporter_scalar(meter->reporter, name, meter->result->step, value);
}

static void report_own_figures(struct meter *meter)
{
    struct run_result figures;
    figures.metric_count = 0;
    if (meter->trainer->ops->add_figures)
        meter->trainer->ops->add_figures(meter->trainer, &figures);
    for (size_t i = 0; i < figures.metric_count; i++)
        report(meter, figures.metrics[i].name, figures.metrics[i].value, true);
}

static void report_rates(struct meter *meter)
{
    static const char *const part_names[PART_COUNT] = { "time/data", "time/compute", "time/sync" };
    double seconds = 0;
    for (int part = 0; part < PART_COUNT; part++)
        seconds += meter->seconds[part];
    meter->owes_rates = meter->apart && seconds < FEWEST_SECONDS_APART;
    if (meter->owes_rates)
        return;
    report(meter, "samples_per_second", (double)meter->rows / seconds, false);
    for (int part = 0; part < PART_COUNT; part++)
        report(meter, part_names[part], meter->seconds[part] / (double)meter->steps, true);
    meter->steps = 0;
    meter->rows = 0;
    memset(meter->seconds, 0, sizeof meter->seconds);
}

void meter_report(struct meter *meter, const struct run_result *figures)
{
    const double *exact_loss = result_metric(figures, "train/loss");
    meter->progress.has_loss = true;
    meter->progress.loss = exact_loss ? *exact_loss : meter->weighted_loss / meter->loss_weight;
    meter->progress.samples_per_second = (double)meter->result->samples / meter->result->train_seconds;
    meter->weighted_loss = meter->loss_weight = 0;

    report(meter, meter->offline && !exact_loss ? "train/running_loss" : "train/loss", meter->progress.loss,
           true);
    for (const struct run_metric *figure = figures->metrics;
         figure < figures->metrics + figures->metric_count; figure++)
        if (&figure->value != exact_loss)
            report(meter, figure->name, figure->value, false);
    report_rates(meter);
    report_own_figures(meter);
    reporter_progress(meter->reporter, &meter->progress);
}

void meter_set_activity(struct meter *meter, const char *activity)
{
    TEXT_COPY(meter->progress.activity, activity);
    reporter_progress(meter->reporter, &meter->progress);
}
