#include "tests/unit/support.h"

#include "base/text.h"
#include "worker/sync/pace.h"

/* Writes a share as its step, a meeting as (step), and one at the horizon as [step]. */
static void assert_turns(int64_t first_step, int64_t period, int64_t vote_every, int64_t horizon,
                         const char *expected)
{
    struct pace *pace = pace_periodic(3, first_step, period, vote_every);
    struct text turns = { 0 };
    struct turn turn;
    struct ls_error err;
    do {
        assert_ok(pace->next(pace, horizon, false, &turn, &err), err);
        if (!turn.meets) {
            assert_int_equal(turn.share, 3);
            text_printf(&turns, "%d ", (int)turn.step);
        } else {
            text_printf(&turns, pace_periodic_at_horizon(pace) ? "[%d]" : "(%d) ", (int)turn.step);
        }
    } while (!turn.meets || turn.step < horizon);
    assert_string_equal(turns.data, expected);
    text_free(&turns);
    pace->close(pace);
}

static void ranks_meet_after_each_period_and_at_the_horizon(void **state)
{
    (void)state;
    assert_turns(0, 3, 100, 7, "0 1 2 (3) 3 4 5 (6) 6 [7]");
    assert_turns(0, 1, 100, 2, "0 (1) 1 [2]");
}

static void votes_divide_a_long_period(void **state)
{
    (void)state;
    assert_turns(0, 5, 2, 8, "0 1 (2) 2 3 (4) 4 (5) 5 6 (7) 7 [8]");
}

static void resuming_moves_no_meeting(void **state)
{
    (void)state;
    assert_turns(3, 5, 2, 8, "3 (4) 4 (5) 5 6 (7) 7 [8]");
    assert_turns(5, 5, 2, 8, "5 6 (7) 7 [8]");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(ranks_meet_after_each_period_and_at_the_horizon),
        cmocka_unit_test(votes_divide_a_long_period),
        cmocka_unit_test(resuming_moves_no_meeting),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
