#include <time.h>

#include "tests/unit/support.h"
#include "worker/data/column_print.h"

static void expect_cell(struct field field, const void *value, const char *expected)
{
    struct text out = { 0 };
    column_print(&out, &(struct column){ &field, .values.bytes = value }, 0);
    assert_string_equal(out.data, expected);
    text_free(&out);
}

static void dates_agree_with_the_c_library(void **state)
{
    (void)state;
    for (int64_t day = -135200; day < 48000; day++) { /* From 1599 to 2101. */
        char expected[32];
        struct tm date;
        strftime(expected, sizeof expected, "\"%F\"", gmtime_r(&(time_t){ day * 86400 }, &date));
        expect_cell((struct field){ .element = ELEMENT_INTEGER, .meaning = MEANING_DATE }, &day, expected);
    }
}

static void integers_and_times_at_their_extremes(void **state)
{
    static const struct {
        struct field field;
        int64_t value;
        const char *expected;
    } cases[] = {
        { { .element = ELEMENT_INTEGER }, INT64_MIN, "-9223372036854775808" },
        { { .element = ELEMENT_UNSIGNED }, -1, "18446744073709551615" },
        { { .meaning = MEANING_DATE }, -719529, "\"-0001-12-31\"" },
        { { .meaning = MEANING_TIME, .scale = 3 }, 86399001, "\"23:59:59.001\"" },
        { { .meaning = MEANING_TIMESTAMP, .scale = 6, .utc = true }, -1, "\"1969-12-31T23:59:59.999999Z\"" },
        { { .meaning = MEANING_TIMESTAMP, .scale = 9 }, INT64_MIN, "\"1677-09-21T00:12:43.145224192\"" },
        { { .meaning = MEANING_TIMESTAMP }, INT64_MAX, "\"+292277026596-12-04T15:30:07\"" },
    };
    (void)state;
    for (size_t i = 0; i < LS_COUNT(cases); i++)
        expect_cell(cases[i].field, &cases[i].value, cases[i].expected);
}

static void strings_are_valid_json(void **state)
{
    static const struct {
        enum meaning meaning;
        struct string value;
        const char *expected;
    } cases[] = {
        { MEANING_TEXT, { "a\0\"\xc3\xa9\xff\xe2\x82", 8 }, "\"a\\u0000\\\"\xc3\xa9\\ufffd\\ufffd\\ufffd\"" },
        { MEANING_BINARY, { "", 0 }, "\"\"" },
        { MEANING_BINARY, { "\xff", 1 }, "\"/w==\"" },
        { MEANING_BINARY, { "fooba", 5 }, "\"Zm9vYmE=\"" },
        { MEANING_DECIMAL, { "-12345678901234567890.10", 24 }, "-12345678901234567890.10" },
    };
    (void)state;
    for (size_t i = 0; i < LS_COUNT(cases); i++)
        expect_cell((struct field){ .element = ELEMENT_STRING, .meaning = cases[i].meaning }, &cases[i].value,
                    cases[i].expected);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(dates_agree_with_the_c_library),
        cmocka_unit_test(integers_and_times_at_their_extremes),
        cmocka_unit_test(strings_are_valid_json),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
