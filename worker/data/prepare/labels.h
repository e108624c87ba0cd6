/* Labels as targets: through labelMap, to a class's number or to a quantity. */
#pragma once

#include "worker/data/prepare/dictionary.h"
#include "worker/data/prepare/encoder.h"
#include "worker/data/prepare/preparation.h"

/* Distinct values, each with its count. Past the limit they are forgotten. */
struct tally {
    struct dictionary words;
    bool overflowed;
};

struct labeller {
    const struct plan_label *label;
    const struct field *field;
    enum target target;
    size_t pick;
    struct dictionary map; /* A value is a place among `meanings`. */
    char **meanings;
    struct dictionary classes;
};

/* `label` may lack its classes as yet. *pick is what to read, and the caller sets labeller->pick. Free it
 * after a failure too. */
LS_MUST_USE ls_status labeller_init(struct labeller *labeller, const struct plan_label *label,
                                    const struct field *field, const struct preparation_request *request,
                                    bool *as_text, struct ls_error *err);
void labeller_free(struct labeller *labeller);

/* For rows that have a label. With `found`, any class is welcome and is counted there, and its target is its
 * place there. */
LS_MUST_USE ls_status labeller_apply(const struct labeller *labeller, const struct selection *selection,
                                     struct tally *found, float *targets, struct ls_error *err);

/* Sets the label's classes and type. */
LS_MUST_USE ls_status label_settle(struct plan_label *label, const struct labeller *labeller,
                                   const struct tally *found, struct ls_error *err);
