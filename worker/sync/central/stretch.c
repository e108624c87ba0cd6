#include "worker/sync/central/stretch.h"

#include <math.h>

static const double least_beta2 = 1e-6;

static bool is_sgd(const struct optimizer *optimizer)
{
    return text_equal(optimizer->settings->type, "sgd");
}

static bool is_adam(const struct optimizer *optimizer)
{
    return text_equal(optimizer->settings->type, "adam");
}

/* The other optimizers divide by the gradient's size, which is mostly noise, and so larger for a share than
 * for a batch. */
static double rate_for_share(const struct optimizer *optimizer, int workers)
{
    return is_sgd(optimizer) ? 1 : sqrt(workers);
}

void stretch_for_replica(struct optimizer *optimizer, int workers)
{
    optimizer->for_weights.rate *= (float)rate_for_share(optimizer, workers);
    optimizer->for_biases.rate = optimizer->for_weights.rate;
}

/* With momentum on both sides the replica runs ahead of the gradients that it pushes, and the two swing. */
void stretch_for_forecast(struct optimizer *optimizer)
{
    if (is_sgd(optimizer))
        return;
    optimizer->for_weights.beta1 = optimizer->for_biases.beta1 = 0;
    optimizer->for_weights.mean_scale = optimizer->for_biases.mean_scale = 1;
}

float stretch_for_centre(struct optimizer *optimizer, double shares, int workers)
{
    struct update_rule *rules[] = { &optimizer->for_weights, &optimizer->for_biases };
    double steps = shares / workers;
    double beta1 = pow(rules[0]->beta1, steps), beta2 = fmax(pow(rules[0]->beta2, steps), least_beta2);
    double of_gradient = steps, of_rate = 1; /* Adagrad takes the sum as it is. */
    if (is_sgd(optimizer)) {
        of_gradient =
            (1 - beta1) / (1 - rules[0]->beta1); /* The velocity carries the rest into later steps. */
        of_rate = steps;
    } else if (is_adam(optimizer)) {
        of_gradient = 1;
        of_rate = steps * rate_for_share(optimizer, workers);
    }
    for (size_t i = 0; i < LS_COUNT(rules); i++) {
        struct update_rule *rule = rules[i];
        rule->rate *= (float)of_rate;
        rule->l1 *= (float)of_gradient;
        rule->l2 *= (float)of_gradient;
        rule->keep = powf(rule->keep, (float)steps);
        rule->beta1 = (float)beta1;
        rule->beta2 = (float)beta2;
    }
    return (float)of_gradient;
}

/* Along a replica's path the gradients largely cancel. An optimizer that divides by their size would take the
 * small mean for a quiet gradient, and go many times as far as the replica did. */
bool stretch_needs_spread(const struct optimizer *optimizer)
{
    return !is_sgd(optimizer);
}

/* The update itself adds the square of what it is given, so this adds what the squares have beyond that. Adam
 * keeps means, which it first multiplies by beta2, and Adagrad keeps sums over whole batches. */
void stretch_add_spread(const struct optimizer *optimizer, const struct update *update, const float *squares,
                        float shares, int workers)
{
    bool adam = is_adam(optimizer);
    float beta2 = optimizer->for_weights.beta2, weight = adam ? (1 - beta2) / beta2 : 1;
    float scale = 1 / (adam ? shares : (float)(workers * workers));
    float *restrict state = update->states[optimizer->state_count - 1];
    for (size_t i = 0; i < update->count; i++) {
        float spread = scale * squares[i] - update->gradient[i] * update->gradient[i];
        state[i] += weight * (spread > 0 ? spread : 0);
    }
}
