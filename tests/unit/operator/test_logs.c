#include "tests/unit/support.h"

#include <string.h>

#include "operator/logs.h"

static void a_tail_keeps_the_last_whole_lines(void **state)
{
    (void)state;
    struct text tail = { 0 };
    static char wide[2 * LOG_MOST_BYTES];
    memset(wide, 'x', sizeof wide);
    logs_add_line(&tail, "first", 5);
    logs_add_line(&tail, wide, sizeof wide);
    assert_true(tail.length == LOG_MOST_BYTES && *tail.data == 'x');
    logs_add_line(&tail, "a\0b", 3);
    logs_add_line(&tail, "", 0);
    assert_string_equal(tail.data, "a?b\n\n");
    text_free(&tail);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_tail_keeps_the_last_whole_lines),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
