#include <math.h>

#include "base/clock.h"
#include "party.h"
#include "worker/sync/lessor.h"
#include "worker/sync/pace.h"

enum { FIRST_STEP = 7, LAST_STEP = 200, HORIZON_EVERY = 50, MOST_RANKS = 5 };

/* What the ranks of a party are to do, and what they have done. */
static struct trial {
    bool any_share;
    int staleness; /* -1 for no bound. */
    atomic_int taken[LAST_STEP][MOST_RANKS], turns[MOST_RANKS];
} * trial;

/* A step of a parameter server, as far as waiting goes. */
static void keep_the_bound(struct member *me, int64_t step)
{
    struct server_read read = { .needs = step - trial->staleness };
    expect_ok(server_read_begin(me->server, &read, &err));
    expect_ok(server_read_finish(me->server, &read, &err));
    expect_ok(server_advance(me->server, step + 1, &err));
}

static void check_meeting(struct member *me, int64_t step)
{
    double sum = (double)step;
    expect_ok(collective_sum(me->gang, &sum, 1, &err));
    expect(sum == (double)(step * me->size));
    for (int64_t other = 0; other < LAST_STEP; other++)
        for (int share = 0; share < me->size; share++)
            expect(trial->taken[other][share] == (other >= FIRST_STEP && other < step));
    party_meet(me);
}

/* The last rank is slow. Now and then a rank is urgent until it gets its meeting. */
static void take_turns(struct member *me)
{
    struct pace *pace = pace_leased(me->server, me->rank, me->size, FIRST_STEP, trial->any_share);
    int64_t met = FIRST_STEP, latest = FIRST_STEP;
    bool urgent = me->rank == 0;
    expect_ok(server_advance(me->server, FIRST_STEP, &err));
    while (met < LAST_STEP) {
        struct turn turn;
        int64_t horizon = (met / HORIZON_EVERY + 1) * HORIZON_EVERY;
        expect_ok(pace->next(pace, horizon, urgent, &turn, &err));
        expect(turn.step >= latest && turn.step <= horizon - !turn.meets);
        latest = turn.step;
        if (turn.meets) {
            expect(turn.step > met && (met > FIRST_STEP || me->size > 1 || turn.step == FIRST_STEP + 1));
            check_meeting(me, met = turn.step);
            urgent = false;
            continue;
        }
        expect(trial->any_share || turn.share == me->rank);
        trial->taken[turn.step][turn.share]++;
        urgent |= ++trial->turns[me->rank] % 61 == 10 * me->rank;
        if (trial->staleness >= 0)
            keep_the_bound(me, turn.step);
        if (me->rank == me->size - 1 && (trial->any_share ? me->size > 1 : turn.step % 8 == 0))
            clock_sleep_ms(2);
    }
    server_close(me->server);
    me->server = NULL;
    pace->close(pace);
}

static void each_share_is_taken_once_between_meetings(void **state)
{
    const struct {
        int size;
        bool any_share;
        int staleness;
    } cases[] = { { 1, true, -1 },  { 2, true, -1 }, { 5, true, -1 }, { 1, false, 0 },
                  { 3, false, -1 }, { 4, false, 0 }, { 3, false, 3 } };
    for (size_t i = 0; i < LS_COUNT(cases); i++) {
        trial = party_share(sizeof *trial);
        trial->any_share = cases[i].any_share;
        trial->staleness = cases[i].staleness;
        party_run(state, (struct party){ cases[i].size, take_turns });
        assert_int_equal(trial->taken[LAST_STEP - 1][0], 1);
    }
}

/* Ranks on a clock of the test's own. They ask as pace_leased does, and are answered at once. */
struct model {
    double speed, busy_until;
    int64_t held, ask_at, turns, meeting;
};

static void model_ask(struct lessor *lessor, struct model *ranks, int rank, int64_t horizon, bool urgent)
{
    struct model *own = &ranks[rank];
    double speed = own->turns ? own->speed : 0;
    struct lease_request request = { 0, horizon, own->held, 1 + (int64_t)(0.3 * speed), speed, urgent };
    struct lease lease = lessor_grant(lessor, rank, &request, own->busy_until);
    own->held += lease.end - lease.begin;
    own->ask_at = own->held * 2 / 3;
    own->meeting = lease.meeting;
}

/* Returns the time of the meeting. */
static double model_run(struct model ranks[4], bool any_share, int64_t horizon, double urgent_from)
{
    struct lessor *lessor = lessor_new(4, any_share);
    for (double now = 0;;) {
        int rank = -1;
        for (int i = 0; i < 4; i++) {
            now = fmax(now, ranks[i].busy_until);
            if ((ranks[i].held || !ranks[i].meeting) &&
                (rank < 0 || ranks[i].busy_until < ranks[rank].busy_until))
                rank = i;
        }
        if (rank < 0) {
            free(lessor);
            return now;
        }
        struct model *own = &ranks[rank];
        bool works = own->held > 0;
        own->held -= works;
        if (!own->meeting && own->held <= own->ask_at)
            model_ask(lessor, ranks, rank, horizon, rank == 1 && own->busy_until >= urgent_from);
        own->turns += works;
        own->busy_until += works ? 1 / own->speed : own->held || own->meeting ? 0 : 0.004;
    }
}

static void fast_ranks_idle_little_before_a_meeting(void **state)
{
    (void)state;
    for (int64_t horizon = 20; horizon <= 20000; horizon *= 10) {
        struct model ranks[4] = { { 250 }, { 1000 }, { 1000 }, { 1000 } };
        double ideal = (double)horizon * 4 / 3250;
        assert_true(model_run(ranks, true, horizon, INFINITY) <= ideal + 1.0 / 250);
        assert_int_equal(ranks[0].turns + ranks[1].turns + ranks[2].turns + ranks[3].turns, horizon * 4);
    }
}

static void urgency_brings_a_meeting_within_a_second_however_uneven_the_ranks(void **state)
{
    (void)state;
    for (int any_share = 0; any_share <= 1; any_share++) {
        struct model ranks[4] = { { 250 }, { 1000 }, { 1000 }, { 4000 } };
        double met = model_run(ranks, any_share, 100000, 10);
        assert_true(met > 10 && met < 10.7);
        assert_true(ranks[0].turns >= 2490); /* The slowest never waited. */
        for (int rank = 1; rank < 4; rank++)
            assert_int_equal(ranks[rank].meeting, ranks[0].meeting);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        scratch_test(each_share_is_taken_once_between_meetings),
        cmocka_unit_test(fast_ranks_idle_little_before_a_meeting),
        cmocka_unit_test(urgency_brings_a_meeting_within_a_second_however_uneven_the_ranks),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
