/* What the parts of a cache share. While threads may pull and push, all that changes is under the lock. */
#pragma once

#include <pthread.h>

#include "base/memory.h"
#include "worker/sync/cache/cache.h"
#include "worker/sync/cache/fetch.h"
#include "worker/sync/cache/held.h"

struct cached_table {
    const struct server_table *shape;
    struct copies copies;
    struct copy_list listed, ripe;
    struct held held;

    /* Of the push at hand: the copies' records by its keys, and what the owners get at once. */
    float **records;
    size_t records_capacity;
    struct update_list passed;
};

struct cache {
    struct server *server;
    int64_t staleness, round_clocks;
    int64_t every_uses, every_ms;       /* The one of the other policy is out of reach. */
    int64_t hold_clocks;                /* How long an update may be held back, or 0. */
    int64_t ripe_updates;               /* A copy that holds so many sends them. */
    int64_t likely_release, next_drain; /* Clocks. */
    struct cached_table *tables;        /* NULL if it is turned off. */
    size_t table_count;

    pthread_mutex_t lock;
    pthread_cond_t delivered;
    int64_t first_clock, clock, advanced, round_began_ms, advanced_ms;
    bool hurried; /* Keys were announced too late to wait for the end of the round. */
    struct fetch *fetches;
    struct cache_counts counts;
    ls_status failure; /* Of a fetch, which other threads may be waiting for. */
    struct ls_error error;
};

/* What a row must be complete to, if it is to be read at `clock`. */
static inline int64_t oldest_allowed(const struct cache *cache, int64_t clock)
{
    return LS_MAX(clock - cache->staleness, cache->first_clock);
}

static inline bool can_serve(const struct cache *cache, const struct copy *copy, int64_t clock)
{
    return copy->content != COPY_NOTHING && copy->complete >= clock - cache->staleness;
}

static inline void note_use(struct cached_table *table, struct copy *copy, int64_t clock)
{
    if (clock <= copy->last_use)
        return;
    copy_note_use(copy, clock);
    if (copy->listed)
        return;
    copy_list_add(&table->listed, copy);
    copy->listed = true;
}

/* The optimizer's state makes a row dearer, and is of use only if the row is read again after a push. */
static inline bool merits_record(const struct cache *cache, const struct cached_table *table,
                                 const struct copy *copy)
{
    size_t state_count = table->shape->state_count;
    return state_count == 0 || copy->gap <= (uint32_t)cache_foresight(cache) ||
           (int64_t)copy->gap * (int64_t)(1 + state_count) <= cache->staleness;
}

static inline struct held_target target_of(const struct cache *cache, size_t table)
{
    return (struct held_target){ cache->server, table, cache->clock };
}
