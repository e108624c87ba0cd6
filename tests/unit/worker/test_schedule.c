/* A simulated gang works through the schedule, and checks each answer against its own books. */
#include "base/memory.h"
#include "tests/unit/support.h"
#include "worker/graph/train/schedule.h"
#include "worker/math/hash.h"

enum { MOST_RANKS = 32, SLOTS = 3, EVEN = 10 };
enum shape { SHAPE_EVEN, SHAPE_UNEVEN, SHAPE_SPARSE, SHAPE_DIAGONAL };

struct setup {
    size_t grid[SIDE_COUNT];
    int ranks;
    enum shape shape;
    uint64_t seed;
    bool aligned, never_ahead, gives_up;
};

struct player {
    struct stretch stretches[2];
    size_t count, slots[SLOTS]; /* Partitions plus 1, the latest first. */
    uint64_t done;
};

struct gang {
    struct setup setup;
    struct schedule *schedule;
    struct player players[MOST_RANKS];
    uint64_t *batches, *trained, total; /* Over all epochs, in `trained`. */
    int holders[GRAPH_MOST_PARTITIONS]; /* Ranks plus 1. */
    bool touched[GRAPH_MOST_PARTITIONS];
    uint64_t ticks, draws, loads, loads_ahead, fresh_starts, trace;
};

static uint64_t draw(struct gang *g, uint64_t below)
{
    return hash_mix(g->setup.seed, g->draws++) % below;
}

static struct gang *gang_new(struct setup setup)
{
    struct gang *g = memory_new(1, sizeof *g);
    size_t buckets = setup.grid[0] * setup.grid[1];
    g->setup = setup;
    g->batches = memory_new(buckets, sizeof *g->batches);
    g->trained = memory_new(buckets, sizeof *g->trained);
    for (size_t i = 0; i < buckets; i++) {
        bool empty = (setup.shape == SHAPE_SPARSE && i && draw(g, 4)) ||
                     (setup.shape == SHAPE_DIAGONAL && i / setup.grid[1] != i % setup.grid[1]);
        bool even = setup.shape == SHAPE_EVEN || setup.shape == SHAPE_DIAGONAL;
        g->total += g->batches[i] = empty ? 0 : even ? EVEN : 1 + draw(g, 5);
    }
    g->schedule = schedule_new(setup.grid, g->batches, setup.ranks, setup.seed, setup.aligned);
    return g;
}

static void gang_free(struct gang *g)
{
    schedule_free(g->schedule);
    free(g->batches);
    free(g->trained);
    free(g);
}

static size_t bucket_number(const struct gang *g, const struct stretch *stretch)
{
    return stretch->bucket.sides[0] * g->setup.grid[1] + stretch->bucket.sides[1];
}

static bool uses(const struct gang *g, const struct stretch *stretch, size_t partition)
{
    return (g->setup.grid[0] > 1 && stretch->bucket.sides[0] == partition) ||
           (g->setup.grid[1] > 1 && stretch->bucket.sides[1] == partition);
}

static size_t slot_of(const struct player *player, size_t partition)
{
    size_t slot = 0;
    while (slot < SLOTS && player->slots[slot] != partition + 1)
        slot++;
    return slot;
}

static void hold(struct gang *g, int rank, size_t partition)
{
    require(!g->holders[partition] || g->holders[partition] == rank + 1);
    g->holders[partition] = rank + 1;
    struct player *player = &g->players[rank];
    size_t slot = slot_of(player, partition);
    g->loads += slot == SLOTS;
    g->loads_ahead += slot == SLOTS && player->count;
    if (slot == SLOTS)
        slot = LS_MIN(slot_of(player, SIZE_MAX), SLOTS - 1);
    memmove(player->slots + 1, player->slots, slot * sizeof *player->slots);
    player->slots[0] = partition + 1;
    for (struct player *other = g->players; other < g->players + g->setup.ranks; other++)
        if (other != player && slot_of(other, partition) < SLOTS)
            other->slots[slot_of(other, partition)] = 0;
}

static void ask(struct gang *g, int rank, int64_t horizon)
{
    struct player *player = &g->players[rank];
    struct stretch *stretch = &player->stretches[player->count];
    if (schedule_take(g->schedule, rank, horizon, stretch) != SCHEDULE_GIVEN)
        return;
    size_t number = bucket_number(g, stretch);
    require(stretch->count > 0 && stretch->first + stretch->count <= g->batches[number]);
    assert_int_equal(stretch->epoch, schedule_step(g->schedule) / (int64_t)g->total);
    int first = slot_of(player, stretch->bucket.sides[1]) < SLOTS; /* So that it is not pushed out. */
    for (int i = 0; i < SIDE_COUNT; i++)
        if (g->setup.grid[i ^ first] > 1)
            hold(g, rank, stretch->bucket.sides[i ^ first]);
    player->count++;
}

static void release_unused(struct gang *g, int rank)
{
    const struct player *player = &g->players[rank];
    for (size_t p = 0; p < LS_MAX(g->setup.grid[0], g->setup.grid[1]); p++) {
        bool used = false;
        for (size_t i = 0; i < player->count; i++)
            used |= uses(g, &player->stretches[i], p);
        if (g->holders[p] == rank + 1 && !used) {
            g->holders[p] = 0;
            schedule_release(g->schedule, rank, p);
        }
    }
}

static void finish(struct gang *g, int rank)
{
    struct player *player = &g->players[rank];
    schedule_finish(g->schedule, rank, player->done);
    player->stretches[0] = player->stretches[1];
    player->count--;
    player->done = 0;
}

static void train_batch(struct gang *g, int rank)
{
    struct player *player = &g->players[rank];
    const struct stretch *stretch = player->stretches;
    const size_t *sides = stretch->bucket.sides, number = bucket_number(g, stretch);
    /* So each batch comes once an epoch. */
    assert_int_equal(g->trained[number]++,
                     (uint64_t)stretch->epoch * g->batches[number] + stretch->first + player->done);
    g->fresh_starts += !g->touched[sides[0]] && !g->touched[sides[1]];
    g->touched[sides[0]] = g->touched[sides[1]] = true;
    g->trace = hash_mix(g->trace, number);
    if (++player->done == stretch->count)
        finish(g, rank);
    else if (g->setup.gives_up && !draw(g, 8))
        while (player->count)
            finish(g, rank);
}

/* In a tick, each rank that has work trains a batch. */
static void run_until(struct gang *g, int64_t horizon)
{
    for (int idle_ticks = 0; schedule_step(g->schedule) < horizon;) {
        for (int rank = 0; rank < g->setup.ranks; rank++) {
            if (!g->players[rank].count)
                ask(g, rank, horizon);
            if (g->players[rank].count == 1 && !g->setup.never_ahead)
                ask(g, rank, horizon);
            release_unused(g, rank);
        }
        bool busy = false;
        for (int rank = 0; rank < g->setup.ranks; rank++)
            if (g->players[rank].count) {
                busy = true;
                train_batch(g, rank);
            }
        g->ticks++;
        idle_ticks = busy ? 0 : idle_ticks + 1;
        require(idle_ticks < 2);
    }
    struct stretch none;
    assert_int_equal(schedule_step(g->schedule), horizon);
    assert_int_equal(schedule_take(g->schedule, 0, horizon, &none), SCHEDULE_SPENT);
}

static struct gang *run_epochs(struct setup setup, int64_t epochs)
{
    struct gang *g = gang_new(setup);
    run_until(g, epochs * (int64_t)g->total);
    return g;
}

static void restart(struct gang *g, int ranks)
{
    struct ls_error err;
    cJSON *state = schedule_save(g->schedule);
    schedule_free(g->schedule);
    g->setup.ranks = ranks;
    g->schedule = schedule_new(g->setup.grid, g->batches, ranks, g->setup.seed, g->setup.aligned);
    assert_ok(schedule_restore(g->schedule, state, &err), err);
    memset(g->holders, 0, sizeof g->holders);
    cJSON_Delete(state);
}

static void test_every_batch_comes_once_whatever_happens(void **state)
{
    (void)state;
    for (uint64_t seed = 0; seed < 300; seed++) {
        size_t partitions = 1 + seed % 12, form = seed / 12 % 5;
        struct setup setup = { { form == 3 ? 1 : partitions, form == 4 ? 1 : partitions },
                               .ranks = 1 + (int)(hash_mix(seed, 1) % 8),
                               .shape = (enum shape)(hash_mix(seed, 2) % 4),
                               .seed = seed,
                               .gives_up = hash_mix(seed, 3) % 2 };
        struct gang *g = gang_new(setup);
        for (int64_t step = 0, end = 2 * (int64_t)g->total; step < end;) {
            step += 1 + (int64_t)draw(g, g->total);
            run_until(g, LS_MIN(step, end));
            if (draw(g, 2))
                restart(g, 1 + (int)draw(g, 8));
        }
        for (size_t i = 0; i < setup.grid[0] * setup.grid[1]; i++)
            assert_int_equal(g->trained[i], 2 * g->batches[i]);
        if (form < 3 && setup.shape <= SHAPE_UNEVEN)
            assert_int_equal(g->fresh_starts, 1);
        gang_free(g);
    }
}

/* PyTorch-BigGraph holds a pair of partitions, so no order of its can do without a load for each pair. */
static double fewest_loads_of_pbg(size_t partitions)
{
    return (double)partitions * (double)(partitions - 1) / 2 + 1;
}

static double busy_share(const struct gang *g)
{
    return (double)g->total / (double)g->ticks / g->setup.ranks;
}

static void test_it_swaps_less_than_pbg_and_loads_ahead(void **state)
{
    (void)state;
    for (size_t partitions = 8; partitions <= 32; partitions *= 2)
        for (int ranks = 1; ranks <= (int)partitions / 4; ranks *= 2) {
            struct gang *g = run_epochs((struct setup){ { partitions, partitions }, ranks }, 1);
            require((double)g->loads < (partitions < 32 ? 0.9 : 0.7) * fewest_loads_of_pbg(partitions));
            require((double)g->loads_ahead > 0.75 * (double)g->loads);
            require(busy_share(g) > 0.9);
            assert_int_equal(g->fresh_starts, 1);
            gang_free(g);
        }
}

static int count_held(const struct gang *g, int rank)
{
    int held = 0;
    for (size_t p = 0; p < GRAPH_MOST_PARTITIONS; p++)
        held += g->holders[p] == rank + 1;
    return held;
}

static void test_asking_ahead_starves_nobody(void **state)
{
    (void)state;
    for (int ranks = 2; ranks <= 8; ranks++) {
        size_t partitions = 2 * (size_t)ranks;
        struct gang *g = gang_new((struct setup){ { partitions, partitions }, ranks, .aligned = true });
        for (int rank = 0; rank < ranks; rank++) {
            ask(g, rank, INT64_MAX);
            assert_int_equal(g->players[rank].count, 1);
            for (int turn = 0; turn < 20; turn++) {
                ask(g, rank, INT64_MAX);
                assert_in_range(count_held(g, rank), 1, 2);
                while (g->players[rank].count == 2)
                    train_batch(g, rank);
                release_unused(g, rank);
            }
        }
        gang_free(g);
    }
}

static void test_half_as_many_ranks_as_partitions_are_mostly_busy(void **state)
{
    (void)state;
    for (size_t partitions = 4; partitions <= 16; partitions += 2) {
        struct setup setup = { { partitions, partitions }, (int)partitions / 2, .aligned = true };
        struct gang *g = run_epochs(setup, 4);
        require(4 * busy_share(g) > 0.75);
        gang_free(g);
    }
}

static void test_what_needs_no_aligning_starts_at_once(void **state)
{
    (void)state;
    const struct setup setups[] = { { { 4, 4 }, 4, SHAPE_DIAGONAL }, { { 4, 1 }, 4 }, { { 1, 4 }, 4 } };
    for (size_t i = 0; i < LS_COUNT(setups); i++) {
        struct gang *g = run_epochs(setups[i], 1);
        assert_int_equal(g->ticks, EVEN);
        gang_free(g);
    }
}

static void test_a_lone_ranks_order_depends_only_on_the_seed(void **state)
{
    (void)state;
    struct setup setup = { { 7, 7 }, 1, .seed = 5 };
    struct gang *whole = run_epochs(setup, 2);
    setup.never_ahead = true;
    struct gang *broken = gang_new(setup);
    for (int64_t step = 7; step <= 2 * (int64_t)broken->total; step += 7) {
        run_until(broken, step);
        restart(broken, 1);
    }
    setup.seed++;
    struct gang *other = run_epochs(setup, 2);
    assert_int_equal(whole->trace, broken->trace);
    assert_int_not_equal(whole->trace, other->trace);
    gang_free(whole);
    gang_free(broken);
    gang_free(other);
}

static void test_a_state_of_other_buckets_is_refused(void **state)
{
    (void)state;
    const char *const states[] = { "{}", "{step: 3, done: [3, 0, 0]}", "{step: 3, done: [2, 0, 0, 0]}",
                                   "{step: 11, done: [11, 0, 0, 0]}", "{step: 3, done: [4, -1, 0, 0]}" };
    struct gang *g = gang_new((struct setup){ { 2, 2 }, 1 });
    for (size_t i = 0; i < LS_COUNT(states); i++) {
        struct ls_error err;
        cJSON *saved = document(states[i]);
        assert_int_equal(schedule_restore(g->schedule, saved, &err), LS_INVALID);
        assert_contains(err.text, "does not fit 4 buckets with 40 batches");
        cJSON_Delete(saved);
    }
    gang_free(g);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_every_batch_comes_once_whatever_happens),
        cmocka_unit_test(test_it_swaps_less_than_pbg_and_loads_ahead),
        cmocka_unit_test(test_asking_ahead_starves_nobody),
        cmocka_unit_test(test_half_as_many_ranks_as_partitions_are_mostly_busy),
        cmocka_unit_test(test_what_needs_no_aligning_starts_at_once),
        cmocka_unit_test(test_a_lone_ranks_order_depends_only_on_the_seed),
        cmocka_unit_test(test_a_state_of_other_buckets_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
