/* Some rows of data, and the keys of the parameters that they need. */
#pragma once

#include "worker/sync/sharded/numbering.h"
#include "worker/sync/sharded/placement.h"
#include "worker/train/order.h"

/* Start with a zeroed one. */
struct selection {
    /* The rows are these of `examples`. With feature rows that is a copy, in which a column is its feature's
     * place among the keys after the dense ones. */
    struct examples examples;
    size_t *rows, row_count;
    uint32_t *keys; /* In the order of the working set. */
    size_t key_count;

    struct dataset copy;
    struct {
        size_t rows, keys, labels, row_starts, columns, values;
    } capacity;
};

/* The rows of `examples` at some places of an order. */
struct row_choice {
    const struct examples *examples;
    struct order order;
    size_t first, count;
};

/* `numbering` is scratch. */
LS_MUST_USE ls_status selection_make(struct selection *selection, const struct placement *placement,
                                     const struct row_choice *choice, struct numbering *numbering,
                                     struct ls_error *err);
void selection_free(struct selection *selection);
