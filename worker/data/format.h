/* File formats. A new one is a struct format and a row in the table of dataset.c. */
#pragma once

#include "worker/data/builder.h"
#include "worker/data/input.h"

/* What the files of one source share. */
struct load {
    const struct dataset_request *request;
    struct builder builder;
    const char *labels_path; /* The label file that goes with the current file, or NULL. */
    cJSON **columns;         /* As in the request, but never NULL. */
};

struct format {
    const char *name;
    bool has_columns;    /* Takes `label` and `features`. */
    bool has_label_file; /* Needs `labels`. */
    /* Judges by in->head, and by in->path where that leaves doubt. */
    bool (*recognise)(const struct input *in);
    /* Appends the file's rows to load->builder. The caller puts the file's name before an error. */
    ls_status (*read)(struct load *load, struct input *in, struct ls_error *err);
};

extern const struct format format_idx, format_hdf5, format_libsvm, format_csv;
