#include <math.h>
#include <stdio.h>

#include "tests/unit/support.h"
#include "worker/data/number.h"

static void agrees_with_libc(const char *text)
{
    char *expected_end = NULL;
    float expected = strtof(text, &expected_end), got = 0;
    const char *end = number_parse(text, '.', &got);
    if (isfinite(expected) ? end != expected_end || got != expected || signbit(got) != signbit(expected)
                           : end != NULL)
        fail_now("%s: got %a, expected %a", text, got, expected);
    double expected_wide = strtod(text, &expected_end), wide = 0;
    end = number_parse_double(text, '.', &wide);
    if (isfinite(expected_wide)
            ? end != expected_end || wide != expected_wide || !signbit(wide) != !signbit(expected_wide)
            : end != NULL)
        fail_now("%s: got the double %a, expected %a", text, wide, expected_wide);
}

static void edges_round_correctly(void **state)
{
    (void)state;
    static const char *const texts[] = { "0",
                                         "-0.0",
                                         "+.5",
                                         "5.",
                                         "1e",
                                         "1e+",
                                         "1E-2x",
                                         "16777217",
                                         "16777219",
                                         "16777217.00000000000000000001",
                                         "3.4028235e38",
                                         "3.4028236e38",
                                         "1e-45",
                                         "7e-46",
                                         "1.17549435e-38",
                                         "1e99999999999999999999",
                                         "0e99999",
                                         "1e-99999",
                                         "000000000000000000000000001.5",
                                         "123456789012345678901234567890" };
    for (size_t i = 0; i < LS_COUNT(texts); i++)
        agrees_with_libc(texts[i]);
}

/* Halfway between two floats is where rounding twice goes wrong. */
static void midpoints_round_correctly(void **state)
{
    (void)state;
    for (uint32_t bits = 1; bits < 0x7f7fffff; bits += 40009) {
        float low;
        char text[80];
        memcpy(&low, &bits, sizeof low);
        double middle = ((double)low + nextafterf(low, INFINITY)) / 2;
        snprintf(text, sizeof text, "%.*e", (int)(bits % 24), middle);
        agrees_with_libc(text);
    }
}

/* Up to 19 digits, near and at the middle between two doubles. */
static void doubles_round_correctly(void **state)
{
    (void)state;
    uint64_t digits = 1;
    for (int i = 0; i < 100000; i++) {
        char text[80];
        digits = digits * 6364136223846793005U + 1442695040888963407U;
        snprintf(text, sizeof text, "%llue%d", (unsigned long long)(digits >> i % 13), i % 61 - 30);
        agrees_with_libc(text);
        unsigned long long tie = digits >> 11 | 1ULL << 52;
        snprintf(text, sizeof text, "%llu.%s", tie, (const char *[]){ "5", "499", "501" }[i % 3]);
        agrees_with_libc(text);
    }
}

static void only_decimals_are_numbers(void **state)
{
    (void)state;
    static const char *const texts[] = { "", "-", ".", "e5", "nan", "inf", " 1", "--1" };
    float value = 0;
    for (size_t i = 0; i < LS_COUNT(texts); i++)
        assert_null(number_parse(texts[i], '.', &value));
    assert_string_equal(number_parse("16777217,5;", ',', &value), ";");
    assert_true(value == 16777218.0F);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(edges_round_correctly),
        cmocka_unit_test(midpoints_round_correctly),
        cmocka_unit_test(doubles_round_correctly),
        cmocka_unit_test(only_decimals_are_numbers),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
