/* A data set as a model takes it: labels turned into targets. */
#pragma once

#include "worker/data/prepare/plan.h"
#include "worker/model/model.h"

/* A classifier's labels in rising order: a label's place is its class number. Labels that are text count as
 * their class numbers here, and the plan has their names. Empty for regression. */
struct classes {
    float *labels;
    size_t count;
};

/* The caller frees the labels. */
struct classes classes_of(const struct plan_label *label);

struct examples {
    struct dataset data;  /* Borrowed, as are the targets. */
    const float *targets; /* [rows] */
};
