/* A pull is served from copies where they are within the bound. It waits for the others' fetches, whichever
 * thread began them, and reads past the cache what there is no room for. */
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "worker/sync/cache/request.h"

static void count_rows(struct cache *cache, size_t count, int64_t complete)
{
    int64_t staleness = LS_MAX(cache->clock - complete, 0);
    cache->counts.rows += count;
    cache->counts.summed_staleness += (uint64_t)staleness * count;
    cache->counts.most_staleness = LS_MAX(cache->counts.most_staleness, staleness);
}

static ls_status read_through(struct cache *cache, struct server_read *read, struct ls_error *err)
{
    read->needs = oldest_allowed(cache, cache->clock);
    pthread_mutex_unlock(&cache->lock);
    ls_status rc = server_read_begin(cache->server, read, err);
    if (rc == LS_OK)
        rc = server_read_finish(cache->server, read, err);
    pthread_mutex_lock(&cache->lock);
    if (rc == LS_OK)
        count_rows(cache, read->count, read->complete);
    return rc;
}

/* Keys of a pull that are not served yet, and where their values go. */
struct lacking {
    uint32_t *keys;
    float **targets;
    size_t count;
};

static void lacking_add(struct lacking *lacking, uint32_t key, float *target, size_t most)
{
    if (!lacking->keys) {
        lacking->keys = memory_new(most, sizeof *lacking->keys);
        lacking->targets = memory_new(most, sizeof *lacking->targets);
    }
    lacking->keys[lacking->count] = key;
    lacking->targets[lacking->count++] = target;
}

static void lacking_free(struct lacking *lacking)
{
    free(lacking->keys);
    free(lacking->targets);
}

static void serve(struct cache *cache, struct copy *copy, size_t width, float *target)
{
    memcpy(target, copy->record, width * sizeof *target);
    count_rows(cache, 1, copy->complete);
    cache->counts.hits += copy->served;
    copy->served = true;
}

static ls_status read_unkept(struct cache *cache, size_t table, const struct lacking *unkept,
                             struct ls_error *err)
{
    size_t width = cache->tables[table].shape->width;
    struct server_read read = { .table = table, .keys = unkept->keys, .count = unkept->count };
    read.out = memory_large(unkept->count, width * sizeof *read.out, "a step's rows", err);
    if (!read.out)
        return LS_RETRY;
    ls_status rc = read_through(cache, &read, err);
    for (size_t i = 0; i < unkept->count && rc == LS_OK; i++)
        memcpy(unkept->targets[i], read.out + i * width, width * sizeof *read.out);
    free(read.out);
    return rc;
}

/* Serves those that have come, asks for the rest, and gets at once those that there is no room for. Only
 * another thread's push can void values that were fetched for this pull, and `again` it asks for records. */
static ls_status pursue(struct cache *cache, size_t index, struct lacking *lacking, bool again,
                        struct ls_error *err)
{
    struct cached_table *table = &cache->tables[index];
    struct request request = { .table = index, .now_ms = (uint32_t)clock_monotonic_ms() };
    struct lacking unkept = { 0 };
    size_t count = lacking->count;
    lacking->count = 0;
    for (size_t i = 0; i < count; i++) {
        struct copy *copy = copies_find(&table->copies, lacking->keys, i, count, 0);
        if (!copy)
            copy = copies_admit(&table->copies, lacking->keys[i], cache->clock);
        if (!copy) {
            lacking_add(&unkept, lacking->keys[i], lacking->targets[i], count);
        } else if (can_serve(cache, copy, cache->clock)) {
            serve(cache, copy, table->shape->width, lacking->targets[i]);
        } else {
            note_use(table, copy, cache->clock);
            if (!copy->fetch)
                request_add(cache, &request, copy, again || merits_record(cache, table, copy));
            lacking_add(lacking, lacking->keys[i], lacking->targets[i], count);
        }
    }
    ls_status rc = request_send(cache, &request, oldest_allowed(cache, cache->clock), err);
    if (rc == LS_OK && unkept.count > 0)
        rc = read_unkept(cache, index, &unkept, err);
    lacking_free(&unkept);
    return rc;
}

static ls_status await_lacking(struct cache *cache, const struct copies *copies,
                               const struct lacking *lacking, struct ls_error *err)
{
    ls_status rc = LS_OK;
    for (size_t i = 0; i < lacking->count; i++) {
        const struct copy *copy = copies_find(copies, lacking->keys, i, lacking->count, 0);
        while (rc == LS_OK && copy && copy->fetch)
            rc = request_await(cache, copy->fetch, err);
    }
    return rc;
}

static ls_status pull_copies(struct cache *cache, size_t index, const uint32_t *keys, size_t count,
                             float *values, struct ls_error *err)
{
    struct cached_table *table = &cache->tables[index];
    size_t width = table->shape->width;
    struct lacking lacking = { 0 };
    /* All hits come first, so that none of them is evicted for a miss. */
    for (size_t i = 0; i < count; i++) {
        struct copy *copy = copies_find(&table->copies, keys, i, count, width);
        if (copy)
            note_use(table, copy, cache->clock);
        if (copy && can_serve(cache, copy, cache->clock))
            serve(cache, copy, width, values + i * width);
        else
            lacking_add(&lacking, keys[i], values + i * width, count);
    }
    ls_status rc = LS_OK;
    for (bool again = false; lacking.count > 0 && rc == LS_OK; again = true) {
        rc = pursue(cache, index, &lacking, again, err);
        if (rc == LS_OK)
            rc = await_lacking(cache, &table->copies, &lacking, err);
    }
    lacking_free(&lacking);
    return rc;
}

ls_status cache_pull(struct cache *cache, size_t table, const uint32_t *keys, size_t count, float *values,
                     struct ls_error *err)
{
    if (count == 0)
        return LS_OK;
    struct server_read read = { .table = table, .keys = keys, .count = count, .out = values };
    pthread_mutex_lock(&cache->lock);
    ls_status rc =
        cache->tables ? pull_copies(cache, table, keys, count, values, err) : read_through(cache, &read, err);
    pthread_mutex_unlock(&cache->lock);
    return rc;
}
