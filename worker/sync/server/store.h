/* The records that one rank owns, and how updates reach them. One thread at a time. */
#pragma once

#include "worker/sync/server/frame.h"

struct store {
    const struct layout *layout;
    float *records[SERVER_MOST_TABLES];
    float *packed; /* Room for the updates of one call of `apply`. */
};

/* The caller closes it, also after a failure. */
LS_MUST_USE ls_status store_open(struct store *store, const struct layout *layout, atomic_llong *ticks,
                                 struct ls_error *err);
void store_close(struct store *store);

static inline float *store_record(const struct store *store, size_t table, size_t slot)
{
    return store->records[table] + slot * layout_width(store->layout, table, true);
}

/* What a FRAME_READ asks for, in place. */
struct rows store_rows(const struct store *store, const struct frame *read);
void store_apply(struct store *store, const struct frame *push);
void store_merge(struct store *store, const struct frame *push); /* For a push of changes. */
