/* A hand goes round the places and evicts the first cold copy. Each use but the first warms a copy, and the
 * hand cools them at most once in COOLING_CLOCKS, so a flood of keys that come once displaces only its like.
 */
#include "worker/sync/cache/copies.h"

#include <stdlib.h>

#include "base/memory.h"

enum { MOST_HEAT = 15, COOLING_CLOCKS = 16, MOST_PLACES = 1 << 30 };
static const uint32_t GOLDEN_MULTIPLIER = 2654435769U;

static size_t place_bytes(const struct server_table *table, bool holds)
{
    size_t bytes = sizeof(struct copy) + (holds ? 2 : 1) * server_record_floats(table) * sizeof(float);
    return (bytes + _Alignof(struct copy) - 1) / _Alignof(struct copy) * _Alignof(struct copy);
}

/* There are fewer than two buckets for each place. */
static size_t row_bytes(const struct server_table *table, bool holds)
{
    return place_bytes(table, holds) + 2 * sizeof(uint32_t);
}

size_t copies_most_bytes(const struct server_table *table, bool holds)
{
    return table->rows * row_bytes(table, holds);
}

ls_status copies_init(struct copies *copies, const struct server_table *table, bool holds, size_t bytes,
                      struct ls_error *err)
{
    *copies = (struct copies){
        .place_bytes = place_bytes(table, holds),
        .capacity = LS_MIN(LS_MIN(bytes / row_bytes(table, holds), table->rows), (size_t)MOST_PLACES),
        .bucket_count = 1,
        .multiplier = GOLDEN_MULTIPLIER,
        .shift = 32,
        .swept_at = -1,
    };
    for (; copies->bucket_count < copies->capacity; copies->bucket_count *= 2)
        copies->shift--;
    if (table->rows <= copies->bucket_count) { /* Each key has a bucket to itself. */
        copies->multiplier = 1;
        copies->shift = 0;
    }
    copies->buckets = memory_large(copies->bucket_count, sizeof *copies->buckets, "the cache's index", err);
    copies->places = memory_large(copies->capacity * copies->place_bytes + 1, 1, "the cache", err);
    return copies->buckets && copies->places ? LS_OK : LS_RETRY;
}

void copies_free(struct copies *copies)
{
    free(copies->buckets);
    free(copies->places);
}

size_t copies_held_bytes(const struct copies *copies)
{
    return copies->used ? copies->used * copies->place_bytes + copies->bucket_count * sizeof(uint32_t) : 0;
}

static void unlink_place(struct copies *copies, size_t place)
{
    const struct copy *copy = copies_at(copies, place);
    uint32_t *link = copies_bucket(copies, copy->key);
    while (*link != place + 1)
        link = &copies_at(copies, *link - 1)->next_in_bucket;
    *link = copy->next_in_bucket;
}

static void move_hand(struct copies *copies, int64_t clock)
{
    copies->sweep_left--;
    if (++copies->hand < copies->capacity)
        return;
    copies->hand = 0;
    copies->cooling = clock - copies->cooled_at >= COOLING_CLOCKS;
    if (copies->cooling)
        copies->cooled_at = clock;
}

static bool evict(struct copies *copies, int64_t clock, size_t *place)
{
    if (copies->swept_at != clock) {
        copies->swept_at = clock;
        copies->sweep_left = copies->capacity;
    }
    while (copies->sweep_left > 0) {
        *place = copies->hand;
        struct copy *copy = copies_at(copies, *place);
        move_hand(copies, clock);
        if (copy->fetch || copy->listed || copy->enrolled || copy->last_use >= clock)
            continue;
        if (copy->heat == 0) {
            unlink_place(copies, *place);
            return true;
        }
        copy->heat >>= copies->cooling;
    }
    return false;
}

struct copy *copies_admit(struct copies *copies, uint32_t key, int64_t clock)
{
    size_t place = copies->used;
    if (copies->used < copies->capacity)
        copies->used++;
    else if (!evict(copies, clock, &place))
        return NULL;
    uint32_t *bucket = copies_bucket(copies, key);
    struct copy *copy = copies_at(copies, place);
    *copy = (struct copy){ .key = key, .next_in_bucket = *bucket, .last_use = -1, .gap = UINT32_MAX };
    *bucket = (uint32_t)place + 1;
    return copy;
}

void copy_note_use(struct copy *copy, int64_t clock)
{
    if (copy->last_use >= 0) {
        copy->gap = (uint32_t)LS_MIN(clock - copy->last_use, (int64_t)UINT32_MAX);
        copy->heat += copy->heat < MOST_HEAT;
    }
    copy->last_use = clock;
    copy->uses++;
}
