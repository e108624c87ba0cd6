/* What a sandbox's child does with an HDF5 file. It gets one message: a struct hdf5_order, the file's path,
 * and for each dataset to read a struct hdf5_column and its name. Strings end in NUL. */
#pragma once

#include "worker/data/column.h"
#include "worker/data/hdf5/sandbox.h"

struct hdf5_order {
    /* With none, the answer is a message for each chosen dataset: a struct hdf5_column and its name.
     * Otherwise it is slab after slab of rows, with a message of values for each dataset. */
    size_t column_count;
    size_t first_row, end_row, slab_rows;
};

struct hdf5_column {
    enum element element;
    uint32_t is_label; /* Not a bool, since a damaged child may send any bits. */
    size_t rows, width, chunk_rows;
    size_t axes, shape[FIELD_MOST_AXES];
    char stored[16];
};

/* `request` is the struct table_request. */
sandbox_job hdf5_run_job;
