/* A data set as a model takes it: labels turned into targets. */
#pragma once

#include "worker/data/dataset.h"
#include "worker/model/model.h"

enum { MOST_CLASSES = 65536 };

/* A classifier's labels in rising order: a label's place is its class number. Empty for regression. */
struct classes {
    float *labels;
    size_t count;
};

/* The caller frees classes->labels. */
LS_MUST_USE ls_status classes_find(struct classes *classes, const struct dataset *train,
                                   struct ls_error *err);

struct examples {
    struct dataset data; /* Borrowed. */
    float *targets;      /* [rows]. The caller frees it. */
};

/* LS_INVALID when the rows do not fit the model: another width, or a label that is no class of it. */
LS_MUST_USE ls_status examples_make(struct examples *examples, const struct dataset *data,
                                    const struct model *model, const struct classes *classes,
                                    struct ls_error *err);
