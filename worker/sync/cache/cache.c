/* Clocks are grouped into rounds. When a round ends, one request for each table asks for the rows that the
 * round after the next will lack, and for those that are due to be refreshed. It has a round's time to be
 * answered, so a rank whose keys are foreseen seldom waits.
 *
 * Pushes and reads go to the server under the lock, so a fetch knows exactly which pushes came after it.
 *
 * While updates are held back, the rank's clock stands still for the others. It moves at a release, which
 * sends them all. */
#include "worker/sync/cache/cache.h"

#include <stdlib.h>

#include "base/clock.h"
#include "base/memory.h"
#include "base/text.h"
#include "worker/sync/cache/request.h"

enum { LONGEST_ROUND = 16, LOOK_AHEAD = 16 };
/* The time keeps a peer that waits for a slow rank's clock from giving up. */
enum { LONGEST_HOLD = 1024, LONGEST_HOLD_MS = 1000, FEWEST_RIPE_UPDATES = 4 };

static bool holds(const struct cache *cache, const struct server_table *shape)
{
    return cache->hold_clocks > 0 && shape->merge;
}

/* Small tables get all that they can use, and the others equal parts of the rest. */
static size_t largest_share(const struct cache *cache, size_t bytes)
{
    for (size_t share = 0;;) {
        size_t left = bytes, larger = 0;
        for (size_t i = 0; i < cache->table_count; i++) {
            const struct server_table *shape = server_table(cache->server, i);
            size_t most = copies_most_bytes(shape, holds(cache, shape));
            left -= most <= share ? most : 0;
            larger += most > share;
        }
        if (larger == 0 || left / larger == share)
            return share;
        share = left / larger;
    }
}

/* A change is dearer than an update, so it must stand for several. A hold and a round together are half of
 * the staleness at most, and no read needs a later clock, so ranks cannot wait for each other's releases. */
static void plan_holding(struct cache *cache)
{
    bool merges = false;
    for (size_t i = 0; i < cache->table_count; i++)
        merges |= server_table(cache->server, i)->merge != NULL;
    cache->ripe_updates = LS_MIN(cache->every_uses / 2, UINT8_MAX);
    if (merges && cache->every_ms == INT64_MAX && cache->ripe_updates >= FEWEST_RIPE_UPDATES &&
        cache->staleness / 4 >= LONGEST_ROUND)
        cache->hold_clocks = LS_MIN(cache->staleness / 4, LONGEST_HOLD);
}

static ls_status turn_on(struct cache *cache, const struct spec_cache *settings, struct ls_error *err)
{
    bool by_age = text_equal(settings->refresh, "age");
    cache->every_uses = by_age ? INT64_MAX : settings->every_steps;
    cache->every_ms = by_age ? settings->every_ms : INT64_MAX;
    /* Rows are asked for up to two rounds early, and peers report a round late. The rest is slack. */
    cache->round_clocks =
        LS_MAX(LS_MIN(LS_MIN(cache->staleness / 4, cache->every_uses / 2), LONGEST_ROUND), 1);
    plan_holding(cache);
    server_gather_pushes(cache->server);
    cache->tables = memory_new(cache->table_count, sizeof *cache->tables);
    size_t share = largest_share(cache, (size_t)settings->bytes);
    ls_status rc = LS_OK;
    for (size_t i = 0; i < cache->table_count && rc == LS_OK; i++) {
        const struct server_table *shape = cache->tables[i].shape = server_table(cache->server, i);
        rc = copies_init(&cache->tables[i].copies, shape, holds(cache, shape), share, err);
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
        .next_drain = INT64_MAX,
        .round_began_ms = clock_monotonic_ms(),
        .advanced_ms = clock_monotonic_ms(),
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
        free(cache->tables[i].records);
        update_list_free(&cache->tables[i].passed);
        held_free(&cache->tables[i].held);
        free(cache->tables[i].listed.copies);
        free(cache->tables[i].ripe.copies);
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

/* A row must be likely to recur before the release. An answer that is under way can be given either held
 * updates or pushed ones, but not both. */
static bool should_hold(const struct cache *cache, const struct copy *copy)
{
    if (copy->held)
        return true;
    if (copy->content != COPY_RECORD ||
        (copy->fetch && (copy->overtaken || !copy->fetch->read.whole_records)))
        return false;
    return (int64_t)copy->gap * FEWEST_RIPE_UPDATES <=
           LS_MIN(cache->likely_release, cache->next_drain) - cache->clock;
}

/* Returns the record that the update is to be applied to, or NULL. */
static float *note_update(struct copy *copy, const float *update)
{
    if (copy->fetch && !copy->held)
        fetch_note_update(copy->fetch, copy, update);
    if (copy->content == COPY_RECORD)
        return copy->record;
    copy->content = COPY_NOTHING;
    return NULL;
}

static ls_status push_to_copies(struct cache *cache, size_t index, const uint32_t *keys, size_t count,
                                const float *updates, struct ls_error *err)
{
    struct cached_table *table = &cache->tables[index];
    const struct server_table *shape = table->shape;
    struct update_list *passed = &table->passed;
    bool may_hold = holds(cache, shape);
    if (count > table->records_capacity)
        table->records =
            memory_resize(table->records, table->records_capacity = count, sizeof *table->records);
    passed->count = 0;
    for (size_t i = 0; i < count; i++) {
        struct copy *copy = copies_find(&table->copies, keys, i, count, 0);
        const float *update = updates + i * shape->width;
        if (may_hold && copy && should_hold(cache, copy))
            held_note_update(&table->held, shape, copy);
        else if (may_hold)
            update_list_add(passed, keys[i], NULL, update, shape->width);
        table->records[i] = copy ? note_update(copy, update) : NULL;
    }
    shape->apply(shape->context, cache->clock, count, keys, table->records, updates);
    for (struct fetch *fetch = cache->fetches; fetch; fetch = fetch->next)
        fetch_end_push(fetch, cache->clock);
    if (!may_hold)
        return server_push(cache->server, index, cache->clock, keys, count, updates, err);
    return passed->count ? server_push(cache->server, index, cache->clock, passed->keys, passed->count,
                                       passed->updates, err)
                         : LS_OK;
}

ls_status cache_push(struct cache *cache, size_t table, const uint32_t *keys, size_t count,
                     const float *updates, struct ls_error *err)
{
    if (count == 0)
        return LS_OK;
    pthread_mutex_lock(&cache->lock);
    ls_status rc = cache->tables ? push_to_copies(cache, table, keys, count, updates, err)
                                 : server_push(cache->server, table, cache->clock, keys, count, updates, err);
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
    for (size_t i = 0; i < table->listed.count; i++) {
        struct copy *copy = table->listed.copies[i];
        __builtin_prefetch(table->listed.copies[LS_MIN(i + LOOK_AHEAD, table->listed.count - 1)], 1);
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
        else if (copy->held && copy->held >= cache->ripe_updates)
            copy_list_add(&table->ripe, copy);
    }
    table->listed.count = 0;
    return request_send(cache, &request, oldest_allowed(cache, horizon), err);
}

static ls_status send_ripe(struct cache *cache, size_t index, struct ls_error *err)
{
    struct cached_table *table = &cache->tables[index];
    size_t count = table->ripe.count;
    table->ripe.count = 0;
    return count ? held_send(&table->held, target_of(cache, index), table->ripe.copies, count, err) : LS_OK;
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

static ls_status release(struct cache *cache, struct ls_error *err)
{
    ls_status rc = LS_OK;
    for (size_t i = 0; cache->hold_clocks && i < cache->table_count && rc == LS_OK; i++)
        rc = held_release(&cache->tables[i].held, target_of(cache, i), err);
    if (rc == LS_OK && cache->advanced < cache->clock)
        rc = server_advance(cache->server, cache->clock, err);
    cache->advanced = cache->clock;
    cache->advanced_ms = cache->round_began_ms;
    return rc;
}

/* Peers hear of the clock before this rank waits for them, or two ranks could wait for each other. With held
 * updates the last release is recent enough, and telling of it again sends the pushes that have gathered. */
static ls_status settle(struct cache *cache, bool wholly, struct ls_error *err)
{
    ls_status rc =
        cache->hold_clocks ? server_advance(cache->server, cache->advanced, err) : release(cache, err);
    if (rc == LS_OK)
        rc = take_deliveries(cache, true, err);
    bool due = wholly || cache->clock - cache->advanced >= cache->hold_clocks ||
               cache->round_began_ms - cache->advanced_ms >= LONGEST_HOLD_MS;
    return rc == LS_OK && due ? release(cache, err) : rc;
}

/* If the coming rounds take as long as the last. */
static void foresee_release(struct cache *cache, int64_t round_ms)
{
    int64_t left_ms = cache->advanced_ms + LONGEST_HOLD_MS - cache->round_began_ms;
    cache->likely_release = LS_MIN(cache->advanced + cache->hold_clocks,
                                   cache->clock + cache->round_clocks * left_ms / LS_MAX(round_ms, 1));
}

ls_status cache_tick(struct cache *cache, struct ls_error *err)
{
    int64_t now_ms = clock_monotonic_ms();
    if (++cache->clock % cache->round_clocks != 0 && !cache->hurried &&
        now_ms - cache->round_began_ms < cache->every_ms)
        return take_deliveries(cache, false, err);
    int64_t round_ms = now_ms - cache->round_began_ms;
    cache->round_began_ms = now_ms;
    cache->hurried = false;
    ls_status rc = settle(cache, false, err);
    foresee_release(cache, round_ms);
    for (size_t i = 0; cache->tables && i < cache->table_count && rc == LS_OK; i++)
        if ((rc = renew_listed(cache, i, err)) == LS_OK)
            rc = send_ripe(cache, i, err);
    return rc;
}

void cache_expect_drain(struct cache *cache, int64_t clock)
{
    cache->next_drain = clock;
}

ls_status cache_drain(struct cache *cache, struct ls_error *err)
{
    ls_status rc = settle(cache, true, err);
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
