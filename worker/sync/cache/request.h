/* A cache's fetches, from asking to delivery. After one has failed, none is delivered any more. */
#pragma once

#include "worker/sync/cache/state.h"

/* One for values and one for whole records. */
struct request {
    size_t table;
    uint32_t now_ms;
    struct fetch *fetches[2];
};

void request_add(struct cache *cache, struct request *request, struct copy *copy, bool whole);
LS_MUST_USE ls_status request_send(struct cache *cache, struct request *request, int64_t needs,
                                   struct ls_error *err);

/* Needs the lock, and lets go of it meanwhile. If another thread awaits this fetch already, it returns as
 * soon as any has been delivered. */
LS_MUST_USE ls_status request_await(struct cache *cache, struct fetch *fetch, struct ls_error *err);
