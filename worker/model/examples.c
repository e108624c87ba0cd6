#include "worker/model/examples.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/memory.h"

/* The number of classes below `label`. */
static size_t place_of(const struct classes *classes, float label)
{
    size_t low = 0, high = classes->count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (classes->labels[middle] < label)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static ls_status add_class(struct classes *classes, float label, size_t row, struct ls_error *err)
{
    static const char advice[] =
        "to predict a quantity, use model.type linear, or an mlp with task regression";
    size_t place = place_of(classes, label);
    if (place < classes->count && classes->labels[place] == label)
        return LS_OK;
    if (label != truncf(label) || fabsf(label) >= 0x1p24F)
        return ls_fail(err, LS_INVALID,
                       "row %zu has the label %.9g, but a class is a whole number below 2^24; %s", row + 1,
                       label, advice);
    if (classes->count == MOST_CLASSES)
        return ls_fail(err, LS_INVALID, "there are over %d different labels; %s", MOST_CLASSES, advice);
    memmove(classes->labels + place + 1, classes->labels + place, (classes->count++ - place) * sizeof label);
    classes->labels[place] = label;
    return LS_OK;
}

ls_status classes_find(struct classes *classes, const struct dataset *train, struct ls_error *err)
{
    *classes = (struct classes){ .labels = memory_new(LS_MIN(train->rows, MOST_CLASSES), sizeof(float)) };
    ls_status rc = LS_OK;
    for (size_t row = 0; row < train->rows && rc == LS_OK; row++)
        rc = add_class(classes, train->labels[row], row, err);
    if (rc == LS_OK && classes->count < 2)
        rc =
            ls_fail(err, LS_INVALID, "every row has the label %g, and a classifier needs two classes or more",
                    classes->labels[0]);
    return rc;
}

ls_status examples_make(struct examples *examples, const struct dataset *data, const struct model *model,
                        const struct classes *classes, struct ls_error *err)
{
    *examples = (struct examples){ .data = *data };
    if (data->layout != DATASET_SPARSE && data->features != model->features)
        return ls_fail(err, LS_INVALID, "its rows have %zu features, but the training rows have %zu",
                       data->features, model->features);
    if (!model->sparse && data->features > model->features)
        return ls_fail(
            err, LS_INVALID,
            "it has the index %zu, but the training rows' columns are 0 to %zu; does it count from 1?",
            data->features - 1, model->features - 1);
    examples->targets = memory_large(data->rows, sizeof(float), "the labels", err);
    if (!examples->targets)
        return LS_RETRY;
    for (size_t row = 0; row < data->rows; row++) {
        float label = data->labels[row];
        size_t place = place_of(classes, label);
        if (classes->count && (place == classes->count || classes->labels[place] != label))
            return ls_fail(err, LS_INVALID, "row %zu has the label %g, which no training row has", row + 1,
                           label);
        examples->targets[row] = classes->count ? (float)place : label;
    }
    return LS_OK;
}
