/* What the files of a checkpoint have in common. */
#pragma once

#include "worker/graph/files/array_writer.h"
#include "worker/graph/files/model.h"

/* Before a dataset's name, it names that dataset's Adagrad sums. PyTorch-BigGraph does not look there. */
#define SUMS_GROUP "adagrad/"

LS_MUST_USE ls_status stamp_open_writer(const char *path, const struct graph_stamp *stamp,
                                        const struct array_plan *arrays, size_t count,
                                        struct array_writer **out, struct ls_error *err);
