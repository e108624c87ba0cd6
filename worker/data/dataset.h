/* Labelled rows in memory, and the reading of them from users' files. */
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
    float *labels;         /* [rows], as the file has them. */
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

struct dataset_request {
    struct spec_source source;
    const char *folder;            /* Where relative paths start. */
    const cJSON *label, *features; /* As in struct spec_data. */
    int threads;                   /* How many may parse; at least 1. */
    atomic_llong *ticks;           /* Raised now and then as reading advances. May be NULL. */
    /* The names of the label and the features. The first file with a header sets them, for the caller to
     * delete, and later ones are matched to them. Pass it on to keep splits aligned. May be NULL. */
    cJSON **columns;
};

/* Reads a file, a folder or a glob; there is at least one row. LS_INVALID names the file, the line or place,
 * and the cause. On failure *out is untouched. */
LS_MUST_USE ls_status dataset_load(const struct dataset_request *request, struct dataset *out,
                                   struct ls_error *err);
/* Accepts a zeroed one. */
void dataset_free(struct dataset *dataset);
