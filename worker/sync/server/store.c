#include "worker/sync/server/store.h"

#include <stdlib.h>

#include "base/memory.h"

enum { PACKED_FLOATS = 16 << 10, MOST_APPLIED_ROWS = 512, FLOATS_PER_TICK = 1 << 20, LOOK_AHEAD = 4 };

static uint32_t key_of(const struct layout *layout, size_t slot)
{
    return (uint32_t)(slot * (size_t)layout->ranks + (size_t)layout->rank);
}

static void initialize(struct store *store, size_t index, atomic_llong *ticks)
{
    const struct layout *layout = store->layout;
    const struct server_table *table = &layout->tables[index];
    size_t slots = layout_slots(layout, index, layout->rank), floats = 0;
    for (size_t slot = 0; table->initialize && slot < slots; slot++) {
        table->initialize(table->context, key_of(layout, slot), store_record(store, index, slot));
        if (ticks && (floats += table->width) >= FLOATS_PER_TICK) {
            atomic_fetch_add_explicit(ticks, 1, memory_order_relaxed);
            floats = 0;
        }
    }
}

ls_status store_open(struct store *store, const struct layout *layout, atomic_llong *ticks,
                     struct ls_error *err)
{
    *store = (struct store){ .layout = layout, .packed = memory_new(PACKED_FLOATS, sizeof(float)) };
    for (size_t table = 0; table < layout->table_count; table++) {
        store->records[table] =
            memory_large(layout_slots(layout, table, layout->rank),
                         layout_width(layout, table, true) * sizeof(float), "this rank's rows", err);
        if (!store->records[table])
            return LS_IO;
        initialize(store, table, ticks);
    }
    return LS_OK;
}

void store_close(struct store *store)
{
    for (size_t table = 0; table < SERVER_MOST_TABLES; table++)
        free(store->records[table]);
    free(store->packed);
}

struct rows store_rows(const struct store *store, const struct frame *read)
{
    const struct frame_header *header = &read->header;
    return (struct rows){ store->records[header->table], read->slots, header->count,
                          layout_width(store->layout, header->table, header->whole_records),
                          layout_width(store->layout, header->table, true) };
}

/* A few hundred rows at a time, so that their records are on their way to the cache when they are needed. */
void store_apply(struct store *store, const struct frame *push)
{
    const struct server_table *table = &store->layout->tables[push->header.table];
    const struct rows *rows = &push->rows;
    bool packs = rows->places && !rows_are_wide(rows);
    size_t most = packs          ? LS_MIN(MOST_APPLIED_ROWS, PACKED_FLOATS / rows->width)
                  : rows->places ? 1
                                 : MOST_APPLIED_ROWS;
    uint32_t keys[MOST_APPLIED_ROWS];
    float *records[MOST_APPLIED_ROWS];
    for (size_t first = 0; first < rows->count; first += most) {
        size_t count = LS_MIN(most, rows->count - first);
        for (size_t i = 0; i < count; i++) {
            keys[i] = key_of(store->layout, push->slots[first + i]);
            records[i] = store_record(store, push->header.table, push->slots[first + i]);
            __builtin_prefetch(records[i], 1);
        }
        if (packs)
            rows_copy(&(struct rows){ rows->base, rows->places + first, count, rows->width, rows->stride },
                      store->packed, NULL);
        table->apply(table->context, push->header.clock, count, keys, records,
                     packs ? store->packed : rows_at(rows, first));
    }
}

void store_merge(struct store *store, const struct frame *push)
{
    size_t index = push->header.table, count = push->rows.count;
    const struct server_table *table = &store->layout->tables[index];
    for (size_t i = 0; i < count; i++) {
        __builtin_prefetch(store_record(store, index, push->slots[LS_MIN(i + LOOK_AHEAD, count - 1)]), 1);
        table->merge(table->context, store_record(store, index, push->slots[i]), rows_at(&push->rows, i));
    }
}
