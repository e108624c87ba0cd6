/* A dataset that grows as rows arrive, so that no size stated in a file decides an allocation. */
#pragma once

#include "worker/data/dataset.h"

enum { DATASET_MOST_ROWS = INT32_MAX, DATASET_MOST_FEATURES = 1 << 28 };

/* Starts as { 0 }. Writers fill reserved room and then raise set.rows. Release it with dataset_free(&set). */
struct builder {
    struct dataset set;
    size_t row_room, cell_room;
};

/* The values held: rows * features, or the entries of a sparse set. */
size_t builder_cells(const struct builder *builder);
/* Sets the shape of dense rows, or checks it against the rows that are there. */
LS_MUST_USE ls_status builder_shape(struct builder *builder, enum dataset_layout layout, size_t features,
                                    struct ls_error *err);
/* Whether this many more rows and cells are within the limits and the machine's memory. */
LS_MUST_USE ls_status builder_check(const struct builder *builder, size_t rows, size_t cells,
                                    struct ls_error *err);
/* Makes room for this many more. On failure the rows are kept. */
LS_MUST_USE ls_status builder_reserve(struct builder *builder, size_t rows, size_t cells,
                                      struct ls_error *err);
