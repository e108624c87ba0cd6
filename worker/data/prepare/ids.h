/* The ids of a factorization's users and items, numbered together in the order of their arrival. An id takes
 * its own bytes and about 17 more. */
#pragma once

#include "base/error.h"
#include "worker/data/column.h"
#include "worker/data/sides.h"

enum id_side { SIDE_USER, SIDE_ITEM };
enum { IDS_MOST = (1 << 28) - 1 };

/* Starts as { 0 }. */
struct ids {
    size_t count, of_side[SIDE_COUNT];
    uint8_t *sides; /* [count] */
    uint64_t *ends; /* [count]: where each id's spelling ends in `text`, and the next one's begins. */
    char *text;

    size_t room, text_room;
    uint32_t *slots; /* An id's number plus 1, under four bits of its hash; or 0. */
    size_t slot_count;
};

static inline size_t ids_text_bytes(const struct ids *ids)
{
    return ids->count ? ids->ends[ids->count - 1] : 0;
}

struct string ids_spelling(const struct ids *ids, size_t number);
/* The id's number, or -1. */
ptrdiff_t ids_find(const struct ids *ids, enum id_side side, struct string spelling);
/* Does nothing for one that is there. */
LS_MUST_USE ls_status ids_add(struct ids *ids, enum id_side side, struct string spelling,
                              struct ls_error *err);

/* For filling empty ids from a file: make room, write sides, ends and text, and index them. The last trusts
 * none of it. */
LS_MUST_USE ls_status ids_reserve(struct ids *ids, size_t count, size_t text_bytes, struct ls_error *err);
LS_MUST_USE ls_status ids_index(struct ids *ids, size_t count, size_t text_bytes, struct ls_error *err);

void ids_free(struct ids *ids); /* Leaves them empty. */
