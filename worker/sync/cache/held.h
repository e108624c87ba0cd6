/* Updates that are held back. They are applied to the copy alone, and the owner later gets one change for all
 * of them. Only for a table that can merge changes. */
#pragma once

#include "worker/sync/cache/copies.h"

/* One table's. Start with a zeroed one. */
struct held {
    struct copy_list enrolled; /* Every copy that has held an update since the last release. */
    uint32_t *keys;            /* Of the changes that are being sent. */
    float *changes;
};

void held_free(struct held *held);

/* Before an update that is held back is applied to the copy. */
void held_note_update(struct held *held, const struct server_table *table, struct copy *copy);
/* Renews the record of a copy that holds updates, which stay in effect. `scratch` is a record long. */
void held_rebase(const struct server_table *table, struct copy *copy, const float *record, float *scratch);

struct held_target {
    struct server *server;
    size_t table;
    int64_t clock;
};

/* Pushes the changes of those copies that hold any. No fetch of theirs may have begun. */
LS_MUST_USE ls_status held_send(struct held *held, struct held_target target, struct copy *const *copies,
                                size_t count, struct ls_error *err);
/* The same for all copies, which may then be evicted again. */
LS_MUST_USE ls_status held_release(struct held *held, struct held_target target, struct ls_error *err);
