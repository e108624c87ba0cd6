/* Ranks in one process, each with a real server and a cache.
 *
 * A row has a value and a number of state for each rank. A rank pushes 1 in its own column, which raises the
 * state by 1 and then the value by the state. So a value tells how many pushes it holds, and it comes out
 * wrong if a push is applied twice or without the state. */
#pragma once

#include "tests/unit/support.h"
#include "worker/sync/cache/cache.h"

enum { RANKS = 3, ROWS = 4096, TABLES = 2, FIRST_CLOCK = 32 };

struct gang {
    int size;
    struct server *servers[RANKS];
    struct cache *caches[RANKS];
};

/* Turned on, with room for all rows and no refresh by policy. */
struct spec_sync settings_with(int64_t staleness);
/* `merges` is for the first table. */
void gang_start(struct gang *gang, const char *folder, int size, const struct spec_sync *settings,
                bool merges);
void gang_stop(struct gang *gang);

static inline float value_after(int pushes)
{
    return (float)pushes * (float)(pushes + 1) / 2;
}
