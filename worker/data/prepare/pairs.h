/* The user and the item of stored rows. They are a cursor's first two picks, or the two elements of the lists
 * in its first. */
#pragma once

#include "worker/data/prepare/encoder.h"
#include "worker/data/prepare/ids.h"

/* The one spelling of the id in the selection's `i`th row, whatever its type: 7, 7.0 and "7" are all "7". It
 * is empty for a gap, and may point into `room`. LS_INVALID for a number that has lost digits. */
LS_MUST_USE ls_status pairs_spell(const struct selection *selection, size_t i, enum id_side side,
                                  char room[TEXT_NUMBER_SIZE], struct string *out, struct ls_error *err);

/* Appends sparse rows, with an entry for each id that the plan has. */
LS_MUST_USE ls_status pairs_append(const struct plan *plan, const struct selection *selection,
                                   struct builder *out, struct ls_error *err);

/* Adds up the entries that those rows would have, and the rows that would have fewer than two. */
LS_MUST_USE ls_status pairs_count(const struct plan *plan, const struct selection *selection,
                                  uint64_t *entries, uint64_t *unseen, struct ls_error *err);
