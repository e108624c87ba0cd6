/* Goes through a dataset of a checkpoint a few whole rows at a time, so that no more than that is in memory.
 */
#pragma once

#include "worker/checkpoint/checkpoint.h"
#include "worker/data/hdf5_file.h"

/* A part of a flat array that is one dataset. A vector has `rows` values and no columns. */
struct extent {
    size_t begin, rows, columns;
};

static inline size_t extent_row_floats(struct extent extent)
{
    return LS_MAX(extent.columns, 1);
}

static inline size_t extent_block_rows(struct extent extent)
{
    return LS_MIN(LS_MAX(CHECKPOINT_BLOCK_FLOATS / extent_row_floats(extent), 1), extent.rows);
}

/* Writes rows of a dataset from `values`, or reads them into it. Errors start with `name`. */
LS_MUST_USE ls_status blocks_transfer(hid_t dataset, struct extent extent, size_t first_row, size_t rows,
                                      bool writing, float *values, const char *name, struct ls_error *err);
