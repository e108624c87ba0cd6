/* The pushes that a synchronous owner holds until all ranks have passed their clock. One thread at a time. */
#pragma once

#include "worker/sync/server/store.h"

struct ledger;

struct ledger *ledger_new(struct store *store);
void ledger_free(struct ledger *ledger); /* Accepts NULL. */

/* Copies the push. */
void ledger_hold(struct ledger *ledger, int sender, const struct frame *push);
/* Applies the sums of each clock before `clock`, in turn. */
void ledger_apply_held(struct ledger *ledger, int64_t clock);
