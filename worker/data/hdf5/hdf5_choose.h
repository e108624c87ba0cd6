/* Which datasets of an HDF5 file are the features and the label. */
#pragma once

#include "worker/data/hdf5_file.h"
#include "worker/data/table.h"

enum { HDF5_MOST_DATASETS = 4096 };

struct hdf5_choice {
    size_t count;
    struct hdf5_member {
        char *name;
        struct hdf5_array array;
    } members[HDF5_MOST_DATASETS + 1]; /* The label, if there is one, then the features. */
    bool labelled;
    size_t rows;
};

/* `out` starts zeroed and needs hdf5_choice_free also after a failure. The arrays close with the file. */
LS_MUST_USE ls_status hdf5_choose(hid_t file, const struct table_request *request, struct hdf5_choice *out,
                                  struct ls_error *err);
void hdf5_choice_free(struct hdf5_choice *choice);
