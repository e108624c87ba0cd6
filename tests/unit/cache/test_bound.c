/* Ranks run freely, each on several threads. Which keys a rank uses at a clock is known to all, so every
 * value that is pulled can be checked against the bound. */
#include <pthread.h>
#include <stdio.h>

#include "base/clock.h"
#include "tests/unit/cache/gang.h"

enum { THREADS = 2, CLOCKS = 150, KEYS = 120, KEY_SPACING = 31, MEETING = 77 };

struct player {
    int rank, thread;
    char complaint[2048];
};

static struct gang gang;
static struct spec_sync settings;
static bool foresees;
static pthread_barrier_t teams[RANKS];
static int pushes_before[RANKS][CLOCKS + 1][KEYS];

/* Key k turns up in about two clocks of k. */
static void plan_uses(void)
{
    uint64_t random = 1;
    for (int rank = 0; rank < RANKS; rank++)
        for (int clock = 0; clock < CLOCKS; clock++)
            for (uint32_t key = 0; key < KEYS; key++) {
                random = random * 6364136223846793005U + 1442695040888963407U;
                pushes_before[rank][clock + 1][key] =
                    pushes_before[rank][clock][key] + ((random >> 33) % (key + 1) < 2);
            }
}

/* Those of one thread, or with -1 of all. */
static size_t keys_at(int rank, int clock, int thread, uint32_t keys[KEYS])
{
    size_t count = 0;
    for (int key = 0; clock < CLOCKS && key < KEYS; key++)
        if (pushes_before[rank][clock + 1][key] > pushes_before[rank][clock][key] &&
            (thread < 0 || key % THREADS == thread))
            keys[count++] = (uint32_t)key * KEY_SPACING;
    return count;
}

static void check_row(struct player *player, int clock, uint32_t key, const float *row)
{
    int64_t oldest = LS_MAX(clock - settings.staleness, 0);
    for (int rank = 0; rank < RANKS; rank++) {
        int least = pushes_before[rank][rank == player->rank ? clock : oldest][key], most = CLOCKS;
        if (settings.staleness == 0)
            most = least;
        else if (rank == player->rank) /* The other thread may have pushed it in this clock. */
            most = least + ((int)key % THREADS != player->thread);
        while (least <= most && row[rank] != value_after(least))
            least++;
        if (least > most)
            snprintf(player->complaint, sizeof player->complaint, "clock %d, key %u: %g from rank %d", clock,
                     key, (double)row[rank], rank);
    }
}

/* All threads pull all of the clock's keys, and each pushes its own. */
static ls_status pull_and_push(struct player *player, size_t table, int clock, struct ls_error *err)
{
    struct cache *cache = gang.caches[player->rank];
    uint32_t keys[KEYS];
    float rows[KEYS][RANKS];
    size_t count = keys_at(player->rank, clock, -1, keys);
    ls_status rc = cache_pull(cache, table, keys, count, (float *)rows, err);
    for (size_t i = 0; i < count && rc == LS_OK; i++)
        check_row(player, clock, keys[i] / KEY_SPACING, rows[i]);
    count = keys_at(player->rank, clock, player->thread, keys);
    memset(rows, 0, sizeof rows);
    for (size_t i = 0; i < count; i++)
        rows[i][player->rank] = 1;
    return rc == LS_OK ? cache_push(cache, table, keys, count, (float *)rows, err) : rc;
}

static ls_status end_clock(int rank, int clock, struct ls_error *err)
{
    struct cache *cache = gang.caches[rank];
    uint32_t keys[KEYS];
    int coming = clock + cache_foresight(cache);
    size_t count = foresees ? keys_at(rank, coming, -1, keys) : 0;
    ls_status rc = LS_OK;
    for (size_t table = 0; table < TABLES && rc == LS_OK; table++)
        rc = cache_expect(cache, table, FIRST_CLOCK + coming, keys, count, err);
    if (clock % 60 == 20 * rank) /* The others run into the bound meanwhile. */
        clock_sleep_ms(4);
    if (rc == LS_OK)
        rc = cache_tick(cache, err);
    return rc == LS_OK && (clock == MEETING || clock == CLOCKS - 1) ? cache_drain(cache, err) : rc;
}

static void *play(void *context)
{
    struct player *player = context;
    struct ls_error err;
    ls_status rc = LS_OK;
    for (int clock = 0; clock < CLOCKS; clock++) {
        for (size_t table = 0; table < TABLES && rc == LS_OK; table++)
            rc = pull_and_push(player, table, clock, &err);
        pthread_barrier_wait(&teams[player->rank]);
        if (rc == LS_OK && player->thread == 0)
            rc = end_clock(player->rank, clock, &err);
        pthread_barrier_wait(&teams[player->rank]);
    }
    if (rc != LS_OK)
        snprintf(player->complaint, sizeof player->complaint, "%s", err.text);
    return NULL;
}

static void play_all(size_t case_number)
{
    static struct player players[RANKS * THREADS];
    pthread_t threads[RANKS * THREADS];
    for (int i = 0; i < RANKS * THREADS; i++) {
        players[i] = (struct player){ .rank = i / THREADS, .thread = i % THREADS };
        require(pthread_create(&threads[i], NULL, play, &players[i]) == 0);
    }
    for (int i = 0; i < RANKS * THREADS; i++)
        pthread_join(threads[i], NULL);
    for (int i = 0; i < RANKS * THREADS; i++)
        if (*players[i].complaint)
            fail_now("case %zu, rank %d: %s", case_number, players[i].rank, players[i].complaint);
}

static void check_owners(void)
{
    for (size_t table = 0; table < TABLES; table++)
        for (uint32_t key = 0; key < KEYS; key++) {
            const float *record =
                server_own_record(gang.servers[key * KEY_SPACING % RANKS], table, key * KEY_SPACING);
            for (int rank = 0; rank < RANKS; rank++)
                assert_true(record[rank] == value_after(pushes_before[rank][CLOCKS][key]));
        }
}

static void no_push_is_lost_and_no_pull_is_older_than_the_bound(void **state)
{
    static const struct {
        int64_t staleness, bytes, every_steps, every_ms;
        bool foresees, merges;
    } cases[] = {
        { 0, 1 << 20, 8, 0, true },
        { 3, 0 },
        { 1, 1 << 20, 8, 0, true },
        { 2, 1 << 20, 1000, 0, false },
        { 9, 1 << 20, 1000, 0, true },
        { 9, 4 << 10, 4, 0, true },
        { 9, 1, 4, 0, true },
        { 24, 1 << 20, 0, 1, true },
        { 24, 4 << 10, 0, 86400000, false },
        { 70, 8 << 10, 32, 0, true },
        { STALENESS_UNBOUNDED, 1 << 20, 2, 0, false },
        { 64, 1 << 20, 8, 0, true, true },
        { 64, 1 << 20, 1000, 0, false, true },
        { 70, 8 << 10, 32, 0, true, true },
        { STALENESS_UNBOUNDED, 4 << 10, 8, 0, false, true },
    };
    plan_uses();
    for (int rank = 0; rank < RANKS; rank++)
        pthread_barrier_init(&teams[rank], NULL, THREADS);
    for (size_t i = 0; i < LS_COUNT(cases); i++) {
        settings.staleness = cases[i].staleness;
        settings.cache =
            (struct spec_cache){ cases[i].bytes > 0, cases[i].bytes, cases[i].every_ms ? "age" : "clock",
                                 cases[i].every_steps, cases[i].every_ms };
        foresees = cases[i].foresees;
        gang_start(&gang, *state, RANKS, &settings, cases[i].merges);
        play_all(i);
        check_owners();
        for (int rank = 0; rank < RANKS; rank++) {
            struct cache_counts counts = cache_take_counts(gang.caches[rank]);
            assert_in_range(counts.most_staleness, 0, settings.staleness);
            assert_in_range(counts.held_bytes, 0, cases[i].bytes);
            assert_int_equal(counts.hits > 0, settings.staleness > 0 && cases[i].bytes > 1);
        }
        gang_stop(&gang);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = { scratch_test(no_push_is_lost_and_no_pull_is_older_than_the_bound) };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
