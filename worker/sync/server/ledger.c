#include "worker/sync/server/ledger.h"

#include <stdlib.h>
#include <string.h>

#include "base/memory.h"

/* A key's sum is made in the first update that names it, which is the ledger's own copy. */
struct sum {
    float *values; /* NULL in a free cell. */
    uint32_t slot;
};

struct ledger {
    struct store *store;
    struct frame_list *held; /* By sender. */
    struct sum *sums;        /* A hash table, for one table's pushes at a time. */
    size_t capacity;
};

struct ledger *ledger_new(struct store *store)
{
    struct ledger *ledger = memory_new(1, sizeof *ledger);
    ledger->store = store;
    ledger->held = memory_new((size_t)store->layout->ranks, sizeof *ledger->held);
    return ledger;
}

void ledger_free(struct ledger *ledger)
{
    if (!ledger)
        return;
    for (int rank = 0; rank < ledger->store->layout->ranks; rank++)
        frame_list_free(&ledger->held[rank]);
    free(ledger->held);
    free(ledger->sums);
    free(ledger);
}

void ledger_hold(struct ledger *ledger, int sender, const struct frame *push)
{
    frame_list_add(&ledger->held[sender], frame_keep(push, sender));
}

static void add(float *restrict sum, const float *restrict update, size_t width)
{
    for (size_t i = 0; i < width; i++)
        sum[i] += update[i];
}

/* Adds the rows whose keys have a sum already to those sums, and leaves only the others in the push. */
static void merge(struct sum *sums, int bits, struct frame *push)
{
    uint32_t *slots = (uint32_t *)push->slots;
    float *values = (float *)push->rows.base;
    size_t width = push->rows.width, mask = ((size_t)1 << bits) - 1, left = 0;
    for (size_t i = 0; i < push->rows.count; i++) {
        size_t cell = slots[i] * UINT64_C(0x9e3779b97f4a7c15) >> (64 - bits);
        while (sums[cell].values && sums[cell].slot != slots[i])
            cell = (cell + 1) & mask;
        if (sums[cell].values) {
            add(sums[cell].values, values + i * width, width);
            continue;
        }
        if (left < i)
            memcpy(values + left * width, values + i * width, width * sizeof *values);
        slots[left] = slots[i];
        sums[cell] = (struct sum){ values + left++ * width, slots[i] };
    }
    push->rows.count = push->header.count = (uint32_t)left;
}

static void merge_all(struct ledger *ledger, const struct frame_list *pushes)
{
    size_t rows = 0;
    int bits = 1;
    for (const struct kept_frame *kept = pushes->first; kept; kept = kept->next)
        rows += kept->frame.rows.count;
    while (((size_t)1 << bits) < 2 * rows)
        bits++;
    size_t cells = (size_t)1 << bits;
    if (cells > ledger->capacity) {
        ledger->sums = memory_resize(ledger->sums, cells, sizeof *ledger->sums);
        ledger->capacity = cells;
    }
    memset(ledger->sums, 0, cells * sizeof *ledger->sums);
    for (struct kept_frame *kept = pushes->first; kept; kept = kept->next)
        merge(ledger->sums, bits, &kept->frame);
}

static void settle_clock(struct ledger *ledger, int64_t clock)
{
    const struct layout *layout = ledger->store->layout;
    struct frame_list due[SERVER_MOST_TABLES] = { 0 };
    for (int rank = 0; rank < layout->ranks; rank++) {
        struct frame_list later = { 0 };
        for (struct kept_frame *kept; (kept = frame_list_take(&ledger->held[rank]));)
            frame_list_add(kept->frame.header.clock == clock ? &due[kept->frame.header.table] : &later, kept);
        ledger->held[rank] = later;
    }
    for (size_t table = 0; table < layout->table_count; table++) {
        if (due[table].first != due[table].last)
            merge_all(ledger, &due[table]);
        for (const struct kept_frame *kept = due[table].first; kept; kept = kept->next)
            store_apply(ledger->store, &kept->frame);
        frame_list_free(&due[table]);
    }
}

static int64_t earliest_clock(const struct ledger *ledger)
{
    int64_t earliest = INT64_MAX;
    for (int rank = 0; rank < ledger->store->layout->ranks; rank++)
        for (const struct kept_frame *kept = ledger->held[rank].first; kept; kept = kept->next)
            earliest = LS_MIN(earliest, kept->frame.header.clock);
    return earliest;
}

void ledger_apply_held(struct ledger *ledger, int64_t clock)
{
    for (int64_t earliest; (earliest = earliest_clock(ledger)) < clock;)
        settle_clock(ledger, earliest);
}
