#include <math.h>

#include "tests/unit/support.h"
#include "worker/math/kernels.h"
#include "worker/sync/sharded/change.h"

enum { WIDTH = 5, STEPS = 12 };
static const struct update_rule rule = { .rate = 0.1F, .keep = 1, .epsilon = 0.01F };

static void take_steps(float record[2 * WIDTH], int first)
{
    for (int step = first; step < first + STEPS; step++) {
        float gradient[WIDTH];
        for (int i = 0; i < WIDTH; i++)
            gradient[i] = (float)i * (1 + sinf((float)(step + i)));
        kernels_best()->adagrad(&rule, WIDTH, record, gradient, record + WIDTH, NULL);
    }
}

static void a_change_alone_reproduces_the_steps(void **state)
{
    (void)state;
    float owners[2 * WIDTH] = { 0 }, copy[2 * WIDTH], change[2 * WIDTH];
    take_steps(owners, 0);
    memcpy(copy, owners, sizeof copy);
    take_steps(copy, STEPS);
    change_between(copy, owners, WIDTH, rule.epsilon, change);
    change_merge(owners, change, WIDTH, rule.epsilon);
    for (int i = 0; i < 2 * WIDTH; i++)
        assert_true(fabsf(owners[i] - copy[i]) <= 1e-6F * fabsf(copy[i]));
}

/* Two ranks take the same steps from the same row. The second change meets twice the squares. */
static void a_change_after_anothers_is_smaller(void **state)
{
    (void)state;
    float owners[2 * WIDTH] = { 0 }, copy[2 * WIDTH] = { 0 }, change[2 * WIDTH];
    take_steps(copy, 0);
    change_between(copy, owners, WIDTH, rule.epsilon, change);
    for (int rank = 0; rank < 2; rank++)
        change_merge(owners, change, WIDTH, rule.epsilon);
    for (int i = 1; i < WIDTH; i++) {
        assert_true(owners[WIDTH + i] == 2 * copy[WIDTH + i]);
        assert_true(fabsf(owners[i] / copy[i] - (1 + sqrtf(0.5F))) < 0.01F);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_change_alone_reproduces_the_steps),
        cmocka_unit_test(a_change_after_anothers_is_smaller),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
