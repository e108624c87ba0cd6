/* The copies that a cache keeps of one table's rows: a fixed number of places, an index, and eviction. */
#pragma once

#include "base/memory.h"
#include "worker/sync/server/server.h"

enum copy_content {
    COPY_NOTHING, /* Only the history of the key's use. */
    COPY_VALUES,  /* Without the optimizer's state, so this rank's next push voids it. */
    COPY_RECORD,
};

struct copy {
    uint32_t key, next_in_bucket;
    int64_t complete;    /* It holds all ranks' pushes of the clocks before this one. */
    int64_t last_use;    /* The latest clock that has pulled it or is expected to. */
    struct fetch *fetch; /* The one that is bringing it, or NULL. */
    uint32_t gap;        /* Clocks between its last two uses, or UINT32_MAX. */
    uint32_t uses;       /* Clocks that have used it since it was last asked for. */
    uint32_t asked_ms;   /* When that was. It wraps around. */
    uint8_t content, heat;
    uint8_t held;       /* Updates that its owner has yet to get, up to 255. */
    bool enrolled : 1;  /* It has held some since the last release. */
    bool listed : 1;    /* Among the rows that this round has used. */
    bool served : 1;    /* Since it last came. */
    bool spoiled : 1;   /* Pushed to while only its values were on their way. */
    bool overtaken : 1; /* Pushed to while anything was. */
    float record[];     /* Where updates are held back, a second one follows. */
};

/* Start with a zeroed one, and free `copies`. */
struct copy_list {
    struct copy **copies;
    size_t count, capacity;
};

static inline void copy_list_add(struct copy_list *list, struct copy *copy)
{
    if (list->count == list->capacity) {
        list->capacity = 2 * list->capacity + 1;
        list->copies = memory_resize(list->copies, list->capacity, sizeof(struct copy *));
    }
    list->copies[list->count++] = copy;
}

struct copies {
    char *places;
    uint32_t *buckets; /* A place's number plus one, or 0. */
    size_t place_bytes, capacity, used, bucket_count;
    uint32_t multiplier, shift;

    size_t hand, sweep_left; /* Eviction looks at each place once in a clock, at most. */
    int64_t swept_at, cooled_at;
    bool cooling;
};

/* What it takes to keep every row of the table. */
size_t copies_most_bytes(const struct server_table *table, bool holds);
/* If `bytes` are too few for one row, it admits none. */
LS_MUST_USE ls_status copies_init(struct copies *copies, const struct server_table *table, bool holds,
                                  size_t bytes, struct ls_error *err);
void copies_free(struct copies *copies);
size_t copies_held_bytes(const struct copies *copies);

/* An empty copy for a key that has none, or NULL if none can make way. A copy stays in its place while it is
 * listed, enrolled, being fetched, or has a use at `clock` or later. */
struct copy *copies_admit(struct copies *copies, uint32_t key, int64_t clock);
/* Counts a use at a later clock than the last. */
void copy_note_use(struct copy *copy, int64_t clock);

static inline uint32_t *copies_bucket(const struct copies *copies, uint32_t key)
{
    return copies->buckets + ((uint64_t)(key * copies->multiplier) >> copies->shift);
}

static inline struct copy *copies_at(const struct copies *copies, size_t place)
{
    return (struct copy *)(copies->places + place * copies->place_bytes);
}

/* The copy of keys[i], or NULL. It prefetches the copies of later keys, each with `floats` of its record. */
static inline struct copy *copies_find(const struct copies *copies, const uint32_t *keys, size_t i,
                                       size_t count, size_t floats)
{
    enum { LOOK_AHEAD = 8, LINE_BYTES = 64, MOST_FLOATS = 128 };
    if (i + 2 * (size_t)LOOK_AHEAD < count)
        __builtin_prefetch(copies_bucket(copies, keys[i + 2 * (size_t)LOOK_AHEAD]));
    uint32_t coming = i + LOOK_AHEAD < count ? *copies_bucket(copies, keys[i + LOOK_AHEAD]) : 0;
    size_t bytes = sizeof(struct copy) + LS_MIN(floats, MOST_FLOATS) * sizeof(float);
    for (size_t at = 0; coming && at < bytes + LINE_BYTES / 2; at += LINE_BYTES)
        __builtin_prefetch((char *)copies_at(copies, coming - 1) + at);
    for (uint32_t link = *copies_bucket(copies, keys[i]); link;) {
        struct copy *copy = copies_at(copies, link - 1);
        if (copy->key == keys[i])
            return copy;
        link = copy->next_in_bucket;
    }
    return NULL;
}
