#include "tests/unit/cache/gang.h"

#include <pthread.h>
#include <stdio.h>
#include <sys/stat.h>

static void apply(void *context, int64_t clock, size_t count, const uint32_t *keys, float *const *records,
                  const float *updates)
{
    (void)context, (void)clock, (void)keys;
    for (size_t i = 0; i < count; i++)
        for (size_t column = 0; records[i] && column < RANKS; column++) {
            float update = updates[i * RANKS + column], *state = records[i] + RANKS + column;
            *state += update;
            records[i][column] += update * *state;
        }
}

/* A column is pushed by one rank alone, so differences add up. */
static void difference(void *context, const float *record, const float *base, float *change)
{
    (void)context;
    for (size_t i = 0; i < 2 * (size_t)RANKS; i++)
        change[i] = record[i] - base[i];
}

static void merge(void *context, float *record, const float *change)
{
    (void)context;
    for (size_t i = 0; i < 2 * (size_t)RANKS; i++)
        record[i] += change[i];
}

struct spec_sync settings_with(int64_t staleness)
{
    return (struct spec_sync){
        .staleness = staleness,
        .cache = { .enabled = true, .bytes = 1 << 20, .refresh = "clock", .every_steps = 1000000 },
    };
}

struct opening {
    struct collective_config config;
    bool synchronous, merges;
    struct server **server;
    ls_status rc;
    struct ls_error err;
};

static void *open_server(void *context)
{
    struct opening *opening = context;
    const struct server_table table = { .rows = ROWS, .width = RANKS, .state_count = 1, .apply = apply };
    struct server_table tables[TABLES] = { table, table };
    if (opening->merges) {
        tables[0].difference = difference;
        tables[0].merge = merge;
    }
    const struct server_config config = { .gang = &opening->config,
                                          .tables = tables,
                                          .table_count = TABLES,
                                          .first_clock = FIRST_CLOCK,
                                          .synchronous = opening->synchronous };
    opening->rc = server_open(&config, opening->server, &opening->err);
    return NULL;
}

void gang_start(struct gang *gang, const char *folder, int size, const struct spec_sync *settings,
                bool merges)
{
    static int gangs;
    static char own_folder[4096];
    static struct opening openings[RANKS];
    pthread_t threads[RANKS];
    snprintf(own_folder, sizeof own_folder, "%s/%d", folder, gangs++);
    require(mkdir(own_folder, 0700) == 0);
    *gang = (struct gang){ .size = size };
    for (int rank = 0; rank < size; rank++) {
        openings[rank] = (struct opening){ .config = { .rank = rank,
                                                       .size = size,
                                                       .transport = "tcp",
                                                       .folder = own_folder,
                                                       .open_timeout_ms = 30000,
                                                       .timeout_ms = 30000,
                                                       .secret = "the secret of this run" },
                                           .synchronous = settings->staleness == 0,
                                           .merges = merges,
                                           .server = &gang->servers[rank] };
        require(pthread_create(&threads[rank], NULL, open_server, &openings[rank]) == 0);
    }
    for (int rank = 0; rank < size; rank++)
        pthread_join(threads[rank], NULL);
    for (int rank = 0; rank < size; rank++) {
        struct ls_error err;
        assert_ok(openings[rank].rc, openings[rank].err);
        assert_ok(cache_open(gang->servers[rank], TABLES, settings, FIRST_CLOCK, &gang->caches[rank], &err),
                  err);
    }
}

void gang_stop(struct gang *gang)
{
    for (int rank = 0; rank < gang->size; rank++) {
        server_close(gang->servers[rank]);
        cache_close(gang->caches[rank]);
    }
}
