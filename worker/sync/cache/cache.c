#include "worker/sync/cache/cache.h"

#include <pthread.h>
#include <stdlib.h>

#include "base/memory.h"

struct cache {
    struct server *server;
    int64_t staleness, first_clock, clock;
    pthread_mutex_t lock;
    struct cache_counts counts;
};

ls_status cache_open(struct server *server, size_t table_count, const struct spec_sync *settings,
                     int64_t first_clock, struct cache **out, struct ls_error *err)
{
    (void)table_count;
    (void)err;
    struct cache *cache = memory_new(1, sizeof *cache);
    *cache = (struct cache){
        .server = server, .staleness = settings->staleness, .first_clock = first_clock, .clock = first_clock
    };
    pthread_mutex_init(&cache->lock, NULL);
    *out = cache;
    return LS_OK;
}

void cache_close(struct cache *cache)
{
    if (!cache)
        return;
    pthread_mutex_destroy(&cache->lock);
    free(cache);
}

ls_status cache_pull(struct cache *cache, size_t table, const uint32_t *keys, size_t count, float *values,
                     struct ls_error *err)
{
    if (count == 0)
        return LS_OK;
    struct server_read read = { .table = table, .keys = keys, .count = count, .out = values };
    read.needs = LS_MAX(cache->clock - cache->staleness, cache->first_clock);
    ls_status rc = server_read_begin(cache->server, &read, err);
    if (rc == LS_OK)
        rc = server_read_finish(cache->server, &read, err);
    if (rc != LS_OK)
        return rc;
    int64_t staleness = LS_MAX(cache->clock - read.complete, 0);
    pthread_mutex_lock(&cache->lock);
    cache->counts.rows += count;
    cache->counts.summed_staleness += (uint64_t)staleness * count;
    cache->counts.most_staleness = LS_MAX(cache->counts.most_staleness, staleness);
    pthread_mutex_unlock(&cache->lock);
    return LS_OK;
}

ls_status cache_push(struct cache *cache, size_t table, const uint32_t *keys, size_t count,
                     const float *updates, struct ls_error *err)
{
    return count ? server_push(cache->server, table, cache->clock, keys, count, updates, err) : LS_OK;
}

int cache_foresight(const struct cache *cache)
{
    (void)cache;
    return 0;
}

ls_status cache_expect(struct cache *cache, size_t table, int64_t clock, const uint32_t *keys, size_t count,
                       struct ls_error *err)
{
    (void)cache, (void)table, (void)clock, (void)keys, (void)count, (void)err;
    return LS_OK;
}

ls_status cache_tick(struct cache *cache, struct ls_error *err)
{
    return server_advance(cache->server, ++cache->clock, err);
}

ls_status cache_drain(struct cache *cache, struct ls_error *err)
{
    return server_drain(cache->server, err);
}

struct cache_counts cache_take_counts(struct cache *cache)
{
    struct cache_counts counts = cache->counts;
    cache->counts = (struct cache_counts){ 0 };
    return counts;
}
