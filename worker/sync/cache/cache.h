/* A worker's view of the server's rows under a staleness bound: a pull at clock c holds all ranks' pushes of
 * the clocks before c - staleness, and with a staleness above 0, all of this rank's own.
 *
 * It keeps hot rows, fetches coming ones ahead and refreshes them in the background. Turned off, or with a
 * staleness of 0, it passes each call on to the server. Any thread may pull and push; one makes the other
 * calls, between them. */
#pragma once

#include "run/spec.h"
#include "worker/sync/server/server.h"

struct cache;

/* `server` must outlive it, and is synchronous exactly if the staleness is 0. */
LS_MUST_USE ls_status cache_open(struct server *server, size_t table_count, const struct spec_sync *settings,
                                 int64_t first_clock, struct cache **out, struct ls_error *err);
void cache_close(struct cache *cache); /* Accepts NULL. Close the server first. */

/* Sets values[count, width]. Each key comes once. Threads that miss one key share one request. */
LS_MUST_USE ls_status cache_pull(struct cache *cache, size_t table, const uint32_t *keys, size_t count,
                                 float *values, struct ls_error *err);
LS_MUST_USE ls_status cache_push(struct cache *cache, size_t table, const uint32_t *keys, size_t count,
                                 const float *updates, struct ls_error *err);

/* How many clocks ahead it would like to hear of keys. May be 0. */
int cache_foresight(const struct cache *cache);
/* These keys will be pulled at `clock`. It does not wait for them. */
LS_MUST_USE ls_status cache_expect(struct cache *cache, size_t table, int64_t clock, const uint32_t *keys,
                                   size_t count, struct ls_error *err);

/* Ends this rank's clock. The others may hear of it, and of its pushes, only cache_foresight() / 2 clocks
 * later, or a quarter of the staleness more if a table merges changes. */
LS_MUST_USE ls_status cache_tick(struct cache *cache, struct ls_error *err);
/* A hint: the next drain comes at `clock` or before. */
void cache_expect_drain(struct cache *cache, int64_t clock);
/* Sends all that it holds back, ends its requests, and drains the server. */
LS_MUST_USE ls_status cache_drain(struct cache *cache, struct ls_error *err);

/* Since the last call. A row's staleness is the clocks by which it may lack other ranks' pushes. */
struct cache_counts {
    uint64_t rows, hits; /* The first use of a row that was fetched is no hit. */
    uint64_t summed_staleness;
    int64_t most_staleness;
    uint64_t held_bytes; /* Now. */
};
struct cache_counts cache_take_counts(struct cache *cache);
