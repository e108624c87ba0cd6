#include "worker/data/prepare/ids.h"

#include <stdlib.h>
#include <string.h>

#include <xxhash.h>

#include "base/memory.h"
#include "worker/data/prepare/dictionary.h"

enum { FEWEST_SLOTS = 64, NUMBER_MASK = IDS_MOST };

struct string ids_spelling(const struct ids *ids, size_t number)
{
    size_t begin = number ? ids->ends[number - 1] : 0;
    return (struct string){ ids->text + begin, ids->ends[number] - begin };
}

static uint64_t hash_of(enum id_side side, struct string spelling)
{
    return XXH3_64bits_withSeed(spelling.data, spelling.length, side);
}

/* It spares most comparisons, each of which would be a cache miss. */
static uint32_t tag_of(uint64_t hash)
{
    return (uint32_t)(hash >> 32) & ~(uint32_t)NUMBER_MASK;
}

/* The id's slot, or the empty one where it belongs. */
static uint32_t *slot_of(const struct ids *ids, enum id_side side, struct string spelling, uint64_t hash)
{
    for (size_t at = hash;; at++) {
        uint32_t *slot = &ids->slots[at & (ids->slot_count - 1)];
        size_t number = (*slot & NUMBER_MASK) - 1;
        if (!*slot ||
            ((*slot & ~(uint32_t)NUMBER_MASK) == tag_of(hash) &&
             string_compare(ids_spelling(ids, number), spelling) == 0 && ids->sides[number] == side))
            return slot;
    }
}

ptrdiff_t ids_find(const struct ids *ids, enum id_side side, struct string spelling)
{
    uint32_t slot = ids->count ? *slot_of(ids, side, spelling, hash_of(side, spelling)) : 0;
    return (ptrdiff_t)(slot & NUMBER_MASK) - 1;
}

/* Gives the first `count` ids their slots, in a table with room for one more. */
static ls_status make_slots(struct ids *ids, size_t count, struct ls_error *err)
{
    size_t slot_count = FEWEST_SLOTS;
    while (slot_count / 4 * 3 <= count)
        slot_count *= 2;
    uint32_t *slots = memory_large(slot_count, sizeof *slots, "the ids", err);
    if (!slots)
        return LS_IO;
    free(ids->slots);
    ids->slots = slots;
    ids->slot_count = slot_count;
    for (size_t i = 0; i < count; i++) {
        uint64_t hash = hash_of(ids->sides[i], ids_spelling(ids, i));
        uint32_t *slot = slot_of(ids, ids->sides[i], ids_spelling(ids, i), hash);
        if (*slot)
            return ls_fail(err, LS_INVALID, "an id is listed twice");
        *slot = tag_of(hash) | (uint32_t)(i + 1);
    }
    return LS_OK;
}

static void *resized(void *block, size_t count, size_t size, bool *ok)
{
    void *moved = reallocarray(block, count, size);
    *ok = *ok && moved;
    return moved ? moved : block;
}

/* Room that is never written costs no memory. */
ls_status ids_reserve(struct ids *ids, size_t count, size_t text_bytes, struct ls_error *err)
{
    if (count > IDS_MOST)
        return ls_fail(err, LS_INVALID, "there are more than the limit of %d ids", IDS_MOST);
    if (count < ids->room && text_bytes < ids->text_room)
        return LS_OK;
    size_t room = LS_MAX(ids->room, count + count / 2 + 16);
    size_t text_room = LS_MAX(ids->text_room, text_bytes + text_bytes / 2 + 256);
    bool ok = true;
    ids->sides = resized(ids->sides, room, sizeof *ids->sides, &ok);
    ids->ends = resized(ids->ends, room, sizeof *ids->ends, &ok);
    ids->text = resized(ids->text, text_room, 1, &ok);
    if (!ok)
        return ls_fail(err, LS_IO, "not enough memory for %zu ids of %zu bytes", count, text_bytes);
    ids->room = room;
    ids->text_room = text_room;
    return LS_OK;
}

ls_status ids_add(struct ids *ids, enum id_side side, struct string spelling, struct ls_error *err)
{
    ls_status rc = ids->count == ids->slot_count / 4 * 3 ? make_slots(ids, ids->count, err) : LS_OK;
    if (rc != LS_OK)
        return rc;
    uint64_t hash = hash_of(side, spelling);
    uint32_t *slot = slot_of(ids, side, spelling, hash);
    if (*slot)
        return LS_OK;
    size_t begin = ids_text_bytes(ids);
    rc = ids_reserve(ids, ids->count + 1, begin + spelling.length, err);
    if (rc != LS_OK)
        return rc;
    if (spelling.length)
        memcpy(ids->text + begin, spelling.data, spelling.length);
    ids->sides[ids->count] = (uint8_t)side;
    ids->ends[ids->count++] = begin + spelling.length;
    ids->of_side[side]++;
    *slot = tag_of(hash) | (uint32_t)ids->count;
    return LS_OK;
}

ls_status ids_index(struct ids *ids, size_t count, size_t text_bytes, struct ls_error *err)
{
    for (size_t i = 0; i < count; i++) {
        if (ids->sides[i] >= SIDE_COUNT || ids->ends[i] > text_bytes ||
            (i && ids->ends[i] < ids->ends[i - 1]))
            return ls_fail(err, LS_INVALID, "id %zu is damaged", i);
        ids->of_side[ids->sides[i]]++;
    }
    ls_status rc = make_slots(ids, count, err);
    ids->count = rc == LS_OK ? count : 0;
    return rc;
}

void ids_free(struct ids *ids)
{
    free(ids->sides);
    free(ids->ends);
    free(ids->text);
    free(ids->slots);
    *ids = (struct ids){ 0 };
}
