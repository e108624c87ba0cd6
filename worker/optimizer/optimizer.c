#include "worker/optimizer/optimizer.h"

#include <math.h>

ls_status optimizer_init(struct optimizer *optimizer, const struct run_spec *spec, const struct model *model,
                         int64_t steps_per_epoch, int64_t total_steps, struct ls_error *err)
{
    const struct kernels *kernels = kernels_best();
    bool has_momentum = spec->optimizer.momentum > 0;
    const struct {
        const char *name;
        update_kernel *update;
        size_t state_count;
        const char *state_names[OPTIMIZER_MOST_STATES];
    } types[] = {
        { "sgd", has_momentum ? kernels->momentum : kernels->sgd, has_momentum, { "velocity" } },
        { "adam", kernels->adam, 2, { "mean", "mean_square" } },
        { "adagrad", kernels->adagrad, 1, { "squares" } },
    };
    for (size_t i = 0; i < LS_COUNT(types); i++) {
        if (!text_equal(types[i].name, spec->optimizer.type))
            continue;
        *optimizer = (struct optimizer){
            .update = types[i].update,
            .state_count = types[i].state_count,
            .state_names = { types[i].state_names[0], types[i].state_names[1] },
            .settings = &spec->optimizer,
            .penalties = &spec->model,
            .model = model,
            .steps_per_epoch = steps_per_epoch,
            .total_steps = total_steps,
        };
        return LS_OK;
    }
    return ls_fail(err, LS_INVALID, "there is no optimizer \"%s\"", spec->optimizer.type);
}

double optimizer_rate(const struct optimizer *optimizer, int64_t step)
{
    const struct spec_schedule *schedule = &optimizer->settings->schedule;
    double rate = optimizer->settings->learning_rate;
    if (text_equal(schedule->type, "step")) {
        int64_t changes = step / optimizer->steps_per_epoch / schedule->every_epochs;
        rate *= pow(schedule->factor, (double)changes);
    }
    if (step < schedule->warmup_steps)
        return rate * (double)(step + 1) / (double)schedule->warmup_steps;
    if (text_equal(schedule->type, "cosine")) {
        double done = (double)(step - schedule->warmup_steps) /
                      (double)(optimizer->total_steps - schedule->warmup_steps);
        return rate * (1 + cos(M_PI * done)) / 2;
    }
    return rate;
}

void optimizer_prepare(struct optimizer *optimizer, int64_t step)
{
    const struct spec_optimizer *settings = optimizer->settings;
    double rate = optimizer_rate(optimizer, step);
    struct update_rule rule = {
        .rate = (float)rate,
        .keep = 1,
        .beta1 = (float)(text_equal(settings->type, "sgd") ? settings->momentum : settings->beta1),
        .beta2 = (float)settings->beta2,
        .epsilon = (float)settings->epsilon,
    };
    rule.mean_scale = (float)(1 / (1 - pow(rule.beta1, (double)(step + 1))));
    rule.square_scale = (float)(1 / (1 - pow(rule.beta2, (double)(step + 1))));
    optimizer->for_biases = rule;
    rule.l1 = (float)optimizer->penalties->l1;
    rule.l2 = (float)optimizer->penalties->l2;
    rule.keep = (float)fmax(1 - rate * settings->weight_decay, 0);
    optimizer->for_weights = rule;
}

/* Capped, so that making up for many steps never throws a weight past zero. */
static struct update_rule rule_for_rarity(const struct update_rule *usual, float rarity)
{
    struct update_rule rule = *usual;
    rule.l1 = usual->l1 * rarity;
    rule.l2 = LS_MIN(usual->l2 * rarity, LS_MAX(1 / usual->rate, usual->l2));
    rule.keep = LS_MAX(1 - (1 - usual->keep) * rarity, 0);
    return rule;
}

void optimizer_apply(const struct optimizer *optimizer, const struct update *update)
{
    size_t all_weights = optimizer->model->weight_count;
    size_t weights = update->begin < all_weights ? LS_MIN(all_weights - update->begin, update->count) : 0;
    float *first = update->states[0], *second = update->states[1];
    if (weights) {
        struct update_rule rule = update->rarity > 0
                                      ? rule_for_rarity(&optimizer->for_weights, update->rarity)
                                      : optimizer->for_weights;
        optimizer->update(&rule, weights, update->values, update->gradient, first, second);
        optimizer_project(optimizer, update->begin, weights, update->values);
    }
    if (weights < update->count)
        optimizer->update(&optimizer->for_biases, update->count - weights, update->values + weights,
                          update->gradient + weights, first ? first + weights : NULL,
                          second ? second + weights : NULL);
}

/* Only the vectors of a factorization are bounded. Each follows its id's bias. */
void optimizer_project(const struct optimizer *optimizer, size_t begin, size_t count, float *values)
{
    if (!optimizer->penalties->non_negative)
        return;
    size_t width = optimizer->model->layers[0].outputs;
    size_t end = LS_MIN(begin + count, optimizer->model->weight_count);
    for (size_t row = begin - begin % width; row < end; row += width) {
        size_t stop = LS_MIN(row + width, end);
        for (size_t i = LS_MAX(row + 1, begin); i < stop; i++)
            values[i - begin] = values[i - begin] < 0 ? 0 : values[i - begin];
    }
}
