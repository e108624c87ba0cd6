/* What the parts of a cache share. While threads may pull and push, all that changes is under the lock. */
#pragma once

#include <pthread.h>

#include "base/memory.h"
#include "worker/sync/cache/cache.h"
#include "worker/sync/cache/fetch.h"

struct cached_table {
    const struct server_table *shape;
    struct copies copies;
    struct copy **listed;
    size_t listed_count, listed_capacity;
    struct update_list own; /* Of the push at hand. */
};

struct cache {
    struct server *server;
    int64_t staleness, round_clocks;
    int64_t every_uses, every_ms; /* The one of the other policy is out of reach. */
    struct cached_table *tables;  /* NULL if it is turned off. */
    size_t table_count;

    pthread_mutex_t lock;
    pthread_cond_t delivered;
    int64_t first_clock, clock, advanced, round_began_ms;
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
    if (table->listed_count == table->listed_capacity) {
        table->listed_capacity = 2 * table->listed_capacity + 1;
        table->listed = memory_resize(table->listed, table->listed_capacity, sizeof(struct copy *));
    }
    table->listed[table->listed_count++] = copy;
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
