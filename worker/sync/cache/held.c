#include "worker/sync/cache/held.h"

#include <stdlib.h>
#include <string.h>

#include "base/memory.h"

enum { FLOATS_AT_A_TIME = 32 << 10, LOOK_AHEAD = 8 };

/* The record as it would be without the updates that are held. */
static float *base_of(const struct server_table *table, struct copy *copy)
{
    return copy->record + server_record_floats(table);
}

void held_free(struct held *held)
{
    free(held->enrolled.copies);
    free(held->keys);
    free(held->changes);
}

void held_note_update(struct held *held, const struct server_table *table, struct copy *copy)
{
    if (!copy->held)
        memcpy(base_of(table, copy), copy->record, server_record_floats(table) * sizeof(float));
    copy->held += copy->held < UINT8_MAX;
    if (copy->enrolled)
        return;
    copy_list_add(&held->enrolled, copy);
    copy->enrolled = true;
}

void held_rebase(const struct server_table *table, struct copy *copy, const float *record, float *scratch)
{
    size_t bytes = server_record_floats(table) * sizeof(float);
    table->difference(table->context, copy->record, base_of(table, copy), scratch);
    memcpy(base_of(table, copy), record, bytes);
    memcpy(copy->record, record, bytes);
    table->merge(table->context, copy->record, scratch);
}

ls_status held_send(struct held *held, struct held_target target, struct copy *const *copies, size_t count,
                    struct ls_error *err)
{
    const struct server_table *table = server_table(target.server, target.table);
    size_t floats = server_record_floats(table), most = LS_MAX(FLOATS_AT_A_TIME / floats, 1), ready = 0;
    if (!held->keys) {
        held->keys = memory_new(most, sizeof *held->keys);
        held->changes = memory_new(most, floats * sizeof *held->changes);
    }
    ls_status rc = LS_OK;
    for (size_t i = 0; i < count && rc == LS_OK; i++) {
        struct copy *copy = copies[i];
        __builtin_prefetch(copies[LS_MIN(i + LOOK_AHEAD, count - 1)], 1);
        if (copy->held) {
            table->difference(table->context, copy->record, base_of(table, copy),
                              held->changes + ready * floats);
            held->keys[ready++] = copy->key;
            copy->held = 0;
        }
        if (ready == most || (ready > 0 && i + 1 == count)) {
            rc = server_push_changes(target.server, target.table, target.clock, held->keys, ready,
                                     held->changes, err);
            ready = 0;
        }
    }
    return rc;
}

ls_status held_release(struct held *held, struct held_target target, struct ls_error *err)
{
    size_t count = held->enrolled.count;
    held->enrolled.count = 0;
    for (size_t i = 0; i < count; i++)
        held->enrolled.copies[i]->enrolled = false;
    return count ? held_send(held, target, held->enrolled.copies, count, err) : LS_OK;
}
