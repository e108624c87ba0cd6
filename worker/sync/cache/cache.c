/* Clocks are grouped into rounds. When a round ends, one request for each table asks for the rows that the
 * round after the next will lack, and for those that are due to be refreshed. It has a round's time to be
 * answered, so a rank whose keys are foreseen seldom waits.
 *
 * Pushes and reads go to the server under the lock, so a fetch knows exactly which pushes came after it. */
#include "worker/sync/cache/cache.h"

#include <stdlib.h>

#include "base/clock.h"
#include "base/memory.h"
#include "base/text.h"
#include "worker/sync/cache/request.h"

enum { LONGEST_ROUND = 16, LOOK_AHEAD = 16 };

/* Small tables get all that they can use, and the others equal parts of the rest. */
static size_t largest_share(const struct cache *cache, size_t bytes)
{
    for (size_t share = 0;;) {
        size_t left = bytes, larger = 0;
        for (size_t i = 0; i < cache->table_count; i++) {
            size_t most = copies_most_bytes(server_table(cache->server, i));
            left -= most <= share ? most : 0;
            larger += most > share;
        }
        if (larger == 0 || left / larger == share)
            return share;
        share = left / larger;
    }
}

static ls_status turn_on(struct cache *cache, const struct spec_cache *settings, struct ls_error *err)
{
    bool by_age = text_equal(settings->refresh, "age");
    cache->every_uses = by_age ? INT64_MAX : settings->every_steps;
    cache->every_ms = by_age ? settings->every_ms : INT64_MAX;
    /* Rows are asked for up to two rounds early, and peers report a round late. The rest is slack. */
    cache->round_clocks =
        LS_MAX(LS_MIN(LS_MIN(cache->staleness / 4, cache->every_uses / 2), LONGEST_ROUND), 1);
    server_gather_pushes(cache->server);
    cache->tables = memory_new(cache->table_count, sizeof *cache->tables);
    size_t share = largest_share(cache, (size_t)settings->bytes);
    ls_status rc = LS_OK;
    for (size_t i = 0; i < cache->table_count && rc == LS_OK; i++) {
        cache->tables[i].shape = server_table(cache->server, i);
        rc = copies_init(&cache->tables[i].copies, cache->tables[i].shape, share, err);
    }
    return rc;
}

ls_status cache_open(struct server *server, size_t table_count, const struct spec_sync *settings,
                     int64_t first_clock, struct cache **out, struct ls_error *err)
{
    struct cache *cache = memory_new(1, sizeof *cache);
    *cache = (struct cache){
        .server = server,
        .staleness = settings->staleness,
        .round_clocks = 1,
        .table_count = table_count,
        .first_clock = first_clock,
        .clock = first_clock,
        .advanced = first_clock,
        .round_began_ms = clock_monotonic_ms(),
    };
    pthread_mutex_init(&cache->lock, NULL);
    pthread_cond_init(&cache->delivered, NULL);
    /* Without staleness no copy outlasts its clock. */
    ls_status rc =
        settings->cache.enabled && settings->staleness > 0 ? turn_on(cache, &settings->cache, err) : LS_OK;
    if (rc != LS_OK) {
        cache_close(cache);
        return ls_wrap(err, rc, "spec.sync.cache.size");
    }
    *out = cache;
    return LS_OK;
}

void cache_close(struct cache *cache)
{
    if (!cache)
        return;
    for (struct fetch *fetch = cache->fetches, *next; fetch; fetch = next) {
        next = fetch->next;
        fetch_free(fetch);
    }
    for (size_t i = 0; cache->tables && i < cache->table_count; i++) {
        copies_free(&cache->tables[i].copies);
        update_list_free(&cache->tables[i].own);
        free(cache->tables[i].listed);
    }
    pthread_cond_destroy(&cache->delivered);
    pthread_mutex_destroy(&cache->lock);
    free(cache->tables);
    free(cache);
}

int cache_foresight(const struct cache *cache)
{
    return cache->tables ? 2 * (int)cache->round_clocks : 0;
}

static void update_copies(struct cache *cache, struct cached_table *table, const uint32_t *keys, size_t count,
                          const float *updates)
{
    const struct server_table *shape = table->shape;
    struct update_list *own = &table->own;
    own->count = 0;
    for (size_t i = 0; i < count; i++) {
        struct copy *copy = copies_find(&table->copies, keys, i, count, 0);
        if (!copy)
            continue;
        if (copy->fetch)
            fetch_note_update(copy->fetch, copy, updates + i * shape->width);
        if (copy->content == COPY_RECORD)
            update_list_add(own, copy, updates + i * shape->width, shape->width);
        else
            copy->content = COPY_NOTHING;
    }
    if (own->count > 0)
        shape->apply(shape->context, cache->clock, own->count, own->keys, own->records, own->updates);
    for (struct fetch *fetch = cache->fetches; fetch; fetch = fetch->next)
        fetch_end_push(fetch, cache->clock);
}

ls_status cache_push(struct cache *cache, size_t table, const uint32_t *keys, size_t count,
                     const float *updates, struct ls_error *err)
{
    if (count == 0)
        return LS_OK;
    pthread_mutex_lock(&cache->lock);
    ls_status rc = server_push(cache->server, table, cache->clock, keys, count, updates, err);
    if (rc == LS_OK && cache->tables)
        update_copies(cache, &cache->tables[table], keys, count, updates);
    pthread_mutex_unlock(&cache->lock);
    return rc;
}

ls_status cache_expect(struct cache *cache, size_t table, int64_t clock, const uint32_t *keys, size_t count,
                       struct ls_error *err)
{
    (void)err;
    if (!cache->tables)
        return LS_OK;
    struct copies *copies = &cache->tables[table].copies;
    cache->hurried |= clock < cache->clock + cache->round_clocks;
    for (size_t i = 0; i < count; i++) {
        struct copy *copy = copies_find(copies, keys, i, count, 0);
        if (!copy)
            copy = copies_admit(copies, keys[i], cache->clock);
        if (copy)
            note_use(&cache->tables[table], copy, clock);
    }
    return LS_OK;
}

static ls_status renew_listed(struct cache *cache, size_t index, struct ls_error *err)
{
    struct cached_table *table = &cache->tables[index];
    struct request request = { .table = index, .now_ms = (uint32_t)cache->round_began_ms };
    int64_t horizon = cache->clock + cache_foresight(cache) - 1;
    for (size_t i = 0; i < table->listed_count; i++) {
        struct copy *copy = table->listed[i];
        __builtin_prefetch(table->listed[LS_MIN(i + LOOK_AHEAD, table->listed_count - 1)], 1);
        copy->listed = false;
        bool foreseen = copy->last_use >= cache->clock,
             frequent = copy->gap <= (uint32_t)cache_foresight(cache);
        bool lasts = copy->content == COPY_RECORD && can_serve(cache, copy,
                                                               foreseen   ? copy->last_use
                                                               : frequent ? horizon
                                                                          : cache->clock);
        bool due = copy->uses >= cache->every_uses || request.now_ms - copy->asked_ms >= cache->every_ms;
        if (lasts ? due : foreseen || frequent)
            request_add(cache, &request, copy, lasts || merits_record(cache, table, copy));
    }
    table->listed_count = 0;
    return request_send(cache, &request, oldest_allowed(cache, horizon), err);
}

static ls_status take_deliveries(struct cache *cache, bool wait, struct ls_error *err)
{
    ls_status rc = LS_OK;
    pthread_mutex_lock(&cache->lock);
    for (struct fetch *fetch = cache->fetches, *next; fetch && rc == LS_OK; fetch = next) {
        next = fetch->next;
        if (wait || cache->failure != LS_OK || server_read_is_done(cache->server, &fetch->read))
            rc = request_await(cache, fetch, err);
    }
    pthread_mutex_unlock(&cache->lock);
    return rc;
}

/* Peers hear of the clock before this rank waits for them, or two ranks could wait for each other. */
static ls_status settle(struct cache *cache, struct ls_error *err)
{
    ls_status rc = cache->advanced < cache->clock ? server_advance(cache->server, cache->clock, err) : LS_OK;
    cache->advanced = cache->clock;
    return rc == LS_OK ? take_deliveries(cache, true, err) : rc;
}

ls_status cache_tick(struct cache *cache, struct ls_error *err)
{
    int64_t now_ms = clock_monotonic_ms();
    if (++cache->clock % cache->round_clocks != 0 && !cache->hurried &&
        now_ms - cache->round_began_ms < cache->every_ms)
        return take_deliveries(cache, false, err);
    cache->round_began_ms = now_ms;
    cache->hurried = false;
    ls_status rc = settle(cache, err);
    for (size_t i = 0; cache->tables && i < cache->table_count && rc == LS_OK; i++)
        rc = renew_listed(cache, i, err);
    return rc;
}

ls_status cache_drain(struct cache *cache, struct ls_error *err)
{
    ls_status rc = settle(cache, err);
    return rc == LS_OK ? server_drain(cache->server, err) : rc;
}

struct cache_counts cache_take_counts(struct cache *cache)
{
    struct cache_counts counts = cache->counts;
    cache->counts = (struct cache_counts){ 0 };
    for (size_t i = 0; cache->tables && i < cache->table_count; i++)
        counts.held_bytes += copies_held_bytes(&cache->tables[i].copies);
    return counts;
}
