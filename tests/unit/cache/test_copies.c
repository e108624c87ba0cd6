/* One thread plays both ranks, so each test fixes the order of events. */
#include <pthread.h>

#include "base/clock.h"
#include "tests/unit/cache/gang.h"

static struct gang gang;
static struct ls_error err;
static int64_t now;
static float pulled[ROWS][RANKS];

static void start(void **state, struct spec_sync settings)
{
    gang_start(&gang, *state, 2, &settings, false);
    now = FIRST_CLOCK;
}

static int stop(void **state)
{
    gang_stop(&gang);
    return scratch_teardown(state);
}

static const uint32_t *keys_from(uint32_t first)
{
    static uint32_t keys[ROWS];
    for (uint32_t key = 0; keys[ROWS - 1] == 0; key++)
        keys[key] = key;
    return keys + first;
}

static void pull(uint32_t first, size_t count)
{
    assert_ok(
        cache_pull(gang.caches[0], 0, keys_from(first), count, (float *)pulled + (size_t)first * RANKS, &err),
        err);
}

static void push(int rank, uint32_t first, size_t count)
{
    static float updates[RANKS][ROWS][RANKS];
    for (size_t i = 0; i < count; i++)
        updates[rank][i][rank] = 1;
    assert_ok(cache_push(gang.caches[rank], 0, keys_from(first), count, (float *)updates[rank], &err), err);
}

static void drain(int rank)
{
    assert_ok(cache_drain(gang.caches[rank], &err), err);
}

static void tick_rank(int rank)
{
    assert_ok(cache_tick(gang.caches[rank], &err), err);
}

static void tick(void)
{
    tick_rank(1);
    tick_rank(0);
    now++;
}

static struct server_counts traffic(void)
{
    return server_counts(gang.servers[0]);
}

static void step(uint32_t first, size_t count)
{
    pull(first, count);
    push(0, first, count);
    tick();
}

static void hot_rows_are_served_locally_with_own_updates(void **state)
{
    start(state, settings_with(STALENESS_UNBOUNDED));
    for (int i = 0; i < 100; i++) {
        step(0, 10);
        for (size_t key = 0; key < 10; key++)
            assert_true(pulled[key][0] == value_after(i));
    }
    assert_int_equal(traffic().pulled_rows, 20); /* Their values, and on the second use their records. */
    struct cache_counts counts = cache_take_counts(gang.caches[0]);
    assert_int_equal(counts.rows, 1000);
    assert_int_equal(counts.hits, 980);
    assert_in_range(counts.most_staleness, 98, 99);
}

static void turned_off_or_without_staleness_each_pull_goes_to_the_server(void **state)
{
    struct spec_sync cases[] = { settings_with(100), settings_with(0) };
    cases[0].cache.enabled = false;
    for (size_t i = 0; i < LS_COUNT(cases); i++) {
        if (i > 0)
            gang_stop(&gang);
        start(state, cases[i]);
        for (int steps = 0; steps < 20; steps++) {
            step(0, 10);
            assert_true(pulled[3][0] == value_after(steps));
        }
        struct cache_counts counts = cache_take_counts(gang.caches[0]);
        assert_int_equal(traffic().pulls, 20);
        assert_int_equal(counts.hits + counts.held_bytes, 0);
        assert_int_equal(cache_foresight(gang.caches[0]), 0);
    }
}

static void rows_used_once_come_without_the_optimizers_state(void **state)
{
    start(state, settings_with(1000));
    for (uint32_t i = 0; i < 50; i++)
        step(10 * i, 10);
    assert_int_equal(traffic().pulled_bytes, 500 * (sizeof(uint32_t) + RANKS * sizeof(float)));
}

static void refresh_by_clock_brings_others_updates_to_rows_in_use(void **state)
{
    struct spec_sync settings = settings_with(STALENESS_UNBOUNDED);
    settings.cache.every_steps = 8;
    start(state, settings);
    for (int i = 0; i < 4; i++)
        step(0, 100);
    for (int i = 0; i < 20; i++)
        step(0, 2);
    uint64_t before = traffic().pulled_rows;
    for (int pushes = 1; pushes <= 5; pushes++) {
        push(1, 0, 100);
        drain(1);
        for (int i = 0; i < 16; i++)
            step(0, 2);
        assert_true(pulled[0][1] == value_after(pushes) && pulled[1][1] == value_after(pushes));
    }
    assert_int_equal(traffic().pulled_rows - before, 2 * 5 * 16 / 8);
}

static void refresh_by_age_goes_by_time_and_not_by_steps(void **state)
{
    struct spec_sync settings = settings_with(STALENESS_UNBOUNDED);
    settings.cache = (struct spec_cache){ true, 1 << 20, "age", .every_steps = 1, .every_ms = 86400000 };
    for (int soon = 0; soon < 2; soon++, settings.cache.every_ms = 5) {
        if (soon)
            gang_stop(&gang);
        start(state, settings);
        step(0, 2);
        step(0, 2);
        push(1, 0, 2);
        drain(1);
        for (int i = 0; i < (soon ? 4 : 100); i++) {
            clock_sleep_ms(soon ? 10 : 0);
            step(0, 2);
        }
        assert_true(pulled[0][1] == value_after(soon));
    }
}

/* Rank 1 stands still, so rank 0's refresh stays unanswered while it goes on pushing. */
static void pushes_made_during_a_refresh_are_neither_lost_nor_doubled(void **state)
{
    start(state, settings_with(64));
    int pushes = 0;
    for (; pushes < 60; pushes++) {
        pull(0, 2);
        assert_true(pulled[0][0] == value_after(pushes) && pulled[0][1] == 0);
        push(0, 0, 2);
        tick_rank(0);
    }
    assert_int_equal(traffic().pulls, 3);
    push(1, 0, 2);
    for (int i = 0; i < 60; i++)
        tick_rank(1);
    drain(0);
    pull(0, 2);
    for (size_t key = 0; key < 2; key++)
        assert_true(pulled[key][0] == value_after(pushes) && pulled[key][1] == value_after(1));
    assert_int_equal(traffic().pulls, 3);
}

static void a_hot_rows_updates_reach_the_owner_together(void **state)
{
    struct spec_sync settings = settings_with(STALENESS_UNBOUNDED);
    settings.cache.every_steps = 32;
    gang_start(&gang, *state, 2, &settings, true);
    for (int i = 0; i < 200; i++) {
        step(0, 2);
        assert_true(pulled[0][0] == value_after(i) && pulled[1][0] == value_after(i));
    }
    assert_in_range(traffic().pushes, 200 / 32, 200 / 4);
    drain(0);
    for (uint32_t key = 0; key < 2; key++)
        assert_true(*server_own_record(gang.servers[key], 0, key) == value_after(200));
}

static void values_that_a_push_has_overtaken_are_not_served(void **state)
{
    start(state, settings_with(1000));
    assert_ok(cache_expect(gang.caches[0], 0, now + 2, keys_from(0), 2, &err), err);
    tick();
    assert_int_equal(traffic().pulls, 1);
    push(0, 0, 2);
    tick();
    pull(0, 2);
    assert_true(pulled[0][0] == value_after(1) && pulled[1][0] == value_after(1));
}

static void *pull_cold_rows(void *values)
{
    struct ls_error own;
    return cache_pull(gang.caches[0], 0, keys_from(0), 100, values, &own) == LS_OK ? values : NULL;
}

/* Rank 0 is too far ahead to be answered until `release` has been called. */
static size_t pull_on_threads(void **state, void (*release)(void))
{
    enum { THREADS = 4 };
    static float values[THREADS][100][RANKS];
    pthread_t threads[THREADS];
    size_t succeeded = 0;
    start(state, settings_with(2));
    push(1, 0, 100);
    for (int i = 0; i < 3; i++)
        tick_rank(0);
    for (size_t i = 0; i < THREADS; i++)
        require(pthread_create(&threads[i], NULL, pull_cold_rows, values[i]) == 0);
    clock_sleep_ms(30);
    release();
    for (size_t i = 0; i < THREADS; i++) {
        void *result;
        pthread_join(threads[i], &result);
        succeeded += result && values[i][99][1] == value_after(1);
    }
    return succeeded;
}

static void catch_up(void)
{
    tick_rank(1);
}

static void threads_that_miss_the_same_keys_share_one_pull(void **state)
{
    assert_int_equal(pull_on_threads(state, catch_up), 4);
    assert_int_equal(traffic().pulls, 1);
    assert_int_equal(traffic().pulled_rows, 100);
}

static void leave(void)
{
    server_close(gang.servers[1]);
    gang.servers[1] = NULL;
}

static void a_lost_owner_fails_every_thread_that_waits(void **state)
{
    assert_int_equal(pull_on_threads(state, leave), 0);
    assert_int_equal(cache_drain(gang.caches[0], &err), LS_PEER);
    assert_contains(err.text, "1");
}

static void expected_keys_are_there_when_they_are_pulled(void **state)
{
    start(state, settings_with(1000));
    uint32_t ahead = (uint32_t)cache_foresight(gang.caches[0]);
    push(1, 0, ROWS);
    drain(1);
    for (uint32_t i = 0; i < 200; i++) {
        uint64_t before = traffic().pulls;
        pull(10 * i, 15); /* Half of the keys come in two steps running. */
        assert_true(i == 0 || traffic().pulls == before);
        assert_true(pulled[(size_t)10 * i][0] == value_after(i > 0) &&
                    pulled[(size_t)10 * i][1] == value_after(1));
        for (uint32_t later = i ? ahead : 1; later <= ahead; later++)
            assert_ok(cache_expect(gang.caches[0], 0, now + later, keys_from(10 * (i + later)), 15, &err),
                      err);
        push(0, 10 * i, 15);
        tick();
    }
}

static void hot_rows_outlast_floods_of_cold_ones_within_the_limit(void **state)
{
    enum { HOT = 20, FLOOD = 500, LIMIT = 16 << 10 }; /* Room for about 100 rows in each table. */
    struct spec_sync settings = settings_with(STALENESS_UNBOUNDED);
    settings.cache.bytes = LIMIT;
    start(state, settings);
    for (uint32_t i = 0; i < 400; i++) {
        uint32_t first = HOT + i % 8 * FLOOD;
        step(i < 80 ? 0 : first, i < 80 ? HOT : FLOOD);
        assert_true(i < 80 || pulled[first + FLOOD - 1][0] == value_after((int)(i - 80) / 8));
        if (i % 4 == 1) {
            uint64_t before = traffic().pulled_rows;
            pull(0, HOT);
            assert_int_equal(traffic().pulled_rows, before);
        }
        assert_in_range(cache_take_counts(gang.caches[0]).held_bytes, 1, LIMIT);
    }
}

static void rows_that_turn_hot_replace_those_that_were(void **state)
{
    struct spec_sync settings = settings_with(STALENESS_UNBOUNDED);
    settings.cache.bytes = 16 << 10;
    start(state, settings);
    for (int i = 0; i < 50; i++)
        step(0, 200);
    for (int i = 0; i < 150; i++)
        step(1000, 80);
    uint64_t before = traffic().pulled_rows;
    step(1000, 80);
    assert_int_equal(traffic().pulled_rows, before);
    assert_true(pulled[1079][0] == value_after(150));
}

#define gang_test(test) cmocka_unit_test_setup_teardown(test, scratch_setup, stop)

int main(void)
{
    const struct CMUnitTest tests[] = {
        gang_test(hot_rows_are_served_locally_with_own_updates),
        gang_test(turned_off_or_without_staleness_each_pull_goes_to_the_server),
        gang_test(rows_used_once_come_without_the_optimizers_state),
        gang_test(refresh_by_clock_brings_others_updates_to_rows_in_use),
        gang_test(refresh_by_age_goes_by_time_and_not_by_steps),
        gang_test(pushes_made_during_a_refresh_are_neither_lost_nor_doubled),
        gang_test(a_hot_rows_updates_reach_the_owner_together),
        gang_test(values_that_a_push_has_overtaken_are_not_served),
        gang_test(threads_that_miss_the_same_keys_share_one_pull),
        gang_test(a_lost_owner_fails_every_thread_that_waits),
        gang_test(expected_keys_are_there_when_they_are_pulled),
        gang_test(hot_rows_outlast_floods_of_cold_ones_within_the_limit),
        gang_test(rows_that_turn_hot_replace_those_that_were),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
