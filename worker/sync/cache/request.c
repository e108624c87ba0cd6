#include "worker/sync/cache/request.h"

void request_add(struct cache *cache, struct request *request, struct copy *copy, bool whole)
{
    if (!request->fetches[whole]) {
        request->fetches[whole] = fetch_new(cache->server, request->table, whole);
        request->fetches[whole]->next = cache->fetches;
        cache->fetches = request->fetches[whole];
    }
    fetch_add(request->fetches[whole], copy, request->now_ms);
}

static ls_status fail_fetches(struct cache *cache, ls_status rc, const struct ls_error *err)
{
    cache->failure = rc;
    cache->error = *err;
    pthread_cond_broadcast(&cache->delivered);
    return rc;
}

ls_status request_send(struct cache *cache, struct request *request, int64_t needs, struct ls_error *err)
{
    ls_status rc = LS_OK;
    for (size_t i = 0; i < LS_COUNT(request->fetches) && rc == LS_OK; i++) {
        struct fetch *fetch = request->fetches[i];
        if (fetch && cache->hold_clocks) /* So that the answer has them. */
            rc = held_send(&cache->tables[request->table].held, target_of(cache, request->table),
                           fetch->copies, fetch->read.count, err);
        if (fetch && rc == LS_OK)
            rc = fetch_begin(fetch, cache->server, needs, err);
    }
    return rc == LS_OK ? LS_OK : fail_fetches(cache, rc, err);
}

ls_status request_await(struct cache *cache, struct fetch *fetch, struct ls_error *err)
{
    if (cache->failure != LS_OK) {
        *err = cache->error;
        return cache->failure;
    }
    if (fetch->awaited) {
        pthread_cond_wait(&cache->delivered, &cache->lock);
        return LS_OK;
    }
    fetch->awaited = true;
    pthread_mutex_unlock(&cache->lock);
    ls_status rc = server_read_finish(cache->server, &fetch->read, err);
    pthread_mutex_lock(&cache->lock);
    if (rc != LS_OK)
        return fail_fetches(cache, rc, err);
    fetch_deliver(fetch);
    struct fetch **link = &cache->fetches;
    while (*link != fetch)
        link = &(*link)->next;
    *link = fetch->next;
    fetch_free(fetch);
    pthread_cond_broadcast(&cache->delivered);
    return LS_OK;
}
