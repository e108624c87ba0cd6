/* Labelled rows in memory. */
#pragma once

#include <stdatomic.h>

#include "run/spec.h"

enum dataset_layout {
    DATASET_FLOATS, /* values: [rows, features] */
    DATASET_BYTES,  /* bytes: [rows, features]; a feature is byte / 255 */
    DATASET_SPARSE, /* Row r has columns and values [row_starts[r], row_starts[r + 1]); columns rise. */
};

/* Every value and label is finite. Arrays that the layout does not use are NULL. */
struct dataset {
    enum dataset_layout layout;
    size_t rows, features; /* Sparse: features is the highest column plus 1. */
    float *labels;         /* [rows]: a class's number, or the quantity. */
    float *values;
    uint8_t *bytes;
    uint64_t *row_starts; /* [rows + 1] */
    uint32_t *columns;    /* The file's own indices, so files that count from 0 and from 1 both work. */
};

/* The length of `values`, `bytes` or `columns`. */
static inline size_t dataset_entries(const struct dataset *data)
{
    return data->layout == DATASET_SPARSE ? data->row_starts[data->rows] : data->rows * data->features;
}

/* Accepts a zeroed one. */
void dataset_free(struct dataset *dataset);
