#include "worker/scoring.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/log.h"

ls_status scoring_add_held_out(struct steward *steward, struct run_result *figures, struct ls_error *err)
{
    ls_status rc = LS_OK;
    for (int split = SPLIT_VALIDATION; split < SPLIT_COUNT && rc == LS_OK; split++)
        if (steward->has_split[split])
            rc = steward->ops->score(steward, (enum split)split, figures, err);
    return rc;
}

ls_status scoring_add_training_rows(struct steward *steward, struct run_result *figures, struct ls_error *err)
{
    return result_metric(figures, "train/objective")
               ? LS_OK
               : steward->ops->score(steward, SPLIT_TRAIN, figures, err);
}

ls_status scoring_rate(struct steward *steward, const struct spec_goal *goal, bool at_no_cost,
                       struct run_result *figures, struct shelf_note *note, struct ls_error *err)
{
    bool by_goal = goal->metric && !text_starts_with(goal->metric, "train/");
    bool on_validation =
        by_goal ? text_starts_with(goal->metric, "validation/") : steward->has_split[SPLIT_VALIDATION];
    enum split split = on_validation ? SPLIT_VALIDATION : SPLIT_TEST;
    char usual[32];
    snprintf(usual, sizeof usual, "%s/%s", split_names[split], steward->rates_by_mrr ? "mrr" : "loss");
    const char *name = by_goal ? goal->metric : usual;
    ls_status rc = LS_OK;
    if (steward->has_split[split] && !result_metric(figures, name) && !at_no_cost &&
        !steward->is_costly[split])
        rc = steward->ops->score(steward, split, figures, err);
    const double *value = result_metric(figures, name);
    note->has_score = value != NULL;
    if (value)
        note->score = (by_goal ? goal->at_least : steward->rates_by_mrr) ? -*value : *value;
    return rc;
}

bool scoring_meets_goal(const struct spec_goal *goal, const struct run_result *figures)
{
    const double *value = goal->metric ? result_metric(figures, goal->metric) : NULL;
    return value && (goal->at_least ? *value >= goal->value : *value <= goal->value);
}

void scoring_log(int64_t step, int64_t total_steps, const struct run_result *figures)
{
    struct text line = { 0 };
    text_printf(&line, "step %" PRId64 " of %" PRId64, step, total_steps);
    for (size_t i = 0; i < figures->metric_count; i++)
        text_printf(&line, ", %s %.6g", figures->metrics[i].name, figures->metrics[i].value);
    log_info("%s", line.data);
    text_free(&line);
}
