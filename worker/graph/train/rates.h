/* The learning rates of each step. */
#pragma once

#include "run/spec.h"

struct graph_rates {
    const struct spec_optimizer *settings;
    double rate, relation_rate; /* Before the schedule. */
    int64_t steps_per_epoch, total_steps;
    /* The epochs that the model had been trained for by the run's start, if their Adagrad sums are lost. */
    double forgotten_epochs;
};

/* What both rates are multiplied by. Steps count from 0. */
double graph_rates_factor(const struct graph_rates *rates, int64_t step);
