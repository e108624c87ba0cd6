#include "tests/unit/text/reading.h"

static void forms(void **state)
{
    static const struct example examples[] = {
        { "\xef\xbb\xbf{\"a\":1,\"b\":\"x\"}\r\n\r\n// note\r\n { \"b\" : \"\" , \"a\" : -2.5e0 } \r\n{}",
          "a,b|1,\"x\"|-2.5,\"\"|null,null" },
        { "{\"a\":null}\n{\"b\":true,\"a\":NaN}\n{\"a\":1}\n", "a,b|null,null|null,true|1,null" },
        { "{\"i\":-9223372036854775808,\"u\":18446744073709551615}\n{\"i\":9007199254740993,\"u\":1}\n",
          "i,u|-9223372036854775808,18446744073709551615|9007199254740993,1" },
        { "{\"\\u00e9\":\"\\ud83d\\ude00\\ud83d\\n\\\"\\/\"}\n", "é|\"😀\xef\xbf\xbd\\n\\\"/\"" },
        { "{\"a\":\"NA\",\"b\":\"12\",\"c\":\"2024-01-31\"}\n", "a,b,c|\"NA\",\"12\",\"2024-01-31\"" },
        { "{\"a\":1}\n{\"a\":\"2\"}\n{\"a\":\"\"}\n", "a|1|2|null" },
        { "{\"e\\u0301\":\"u\\u0308\"}\n{\"é\":\"u\u0308\"}\n{\"e\u0301\":\"ü\"}\n", "é|\"ü\"|\"ü\"|\"ü\"" },
        { "{\"i\":1.0}\n{\"i\":9007199254740993.0}\n{\"i\":-2}\n", "i|1|9007199254740993|-2" },
        { "{\"v\":[18446744073709551615.0,0.0]}\n", "v|[18446744073709551615,0]" },
        { "{\"a\":1.50}\n{\"a\":\"x\"}\n", "a|\"1.50\"|\"x\"" },
        { "{\"v\":[1.5, null]}\n{}\n{\"v\":[]}\n{\"v\":[2.5]}\n", "v|[1.5,null]|null|[]|[2.5]" },
        { "{\"v\":[9007199254740993],\"w\":[true,false]}\n", "v,w|[9007199254740993],[true,false]" },
        { "{\"n\":{\"a\":[\"}\\\"\"]},\"b\":1}\n", "b|1", "{pick: [1]}" },
        { "{\"n\":{\"a\":1}}\n", "n|\"{\\\"a\\\":1}\"", "{csv: {types: {n: text}}}" },
    };
    expect_all(*state, examples, LS_COUNT(examples));
}

static void errors(void **state)
{
    static const struct example examples[] = {
        { "{\"n\":{\"a\":1},\"b\":1}\n", "!column \"n\": holds nested objects" },
        { "{\"n\":[[1]]}\n", "!column \"n\": holds lists of lists" },
        { "{\"n\":[\"a\"]}\n", "!column \"n\": holds lists of text" },
        { "{\"n\":[1]}\n{\"n\":1}\n", "!column \"n\": holds lists in some rows" },
        { "[\n {\"a\":1}\n]\n", "!line 1: starts a JSON array" },
        { "{\n \"a\":1\n}\n",
          "!line 1: ends where a key in double quotes should be; JSON Lines has one whole object" },
        { "{\"a\":1}\n{\"a\":\"cut", "!line 2: ends where a closing quote" },
        { "{\"a\":1}\n{\"a\":[1,2", "!line 2: ends where ]" },
        { "{'a':1}\n", "!line 1: has `'a':1}` where a key in double quotes should be" },
        { "{\"a\":1}{\"a\":2}\n", "!where the line's end should be" },
        { "{\"a\":\"\\x\"}\n", "!where one of JSON's escapes should be" },
        { "{\"a\":1,\"a\":2}\n", "!line 1: key \"a\": appears twice" },
    };
    expect_all(*state, examples, LS_COUNT(examples));
}

static void surprises_past_the_sample_name_their_setting(void **state)
{
    static const struct {
        const char *line, *error, *fields, *last_row;
    } cases[] = {
        { "{\"c\":2}", "key \"c\": is not among the first rows' keys",
          "{csv: {types: {c: number}}, pick: [2]}", "|2" },
        { "{\"c\":2,\"a\":7}", "data.features", "{features: [a], pick: [0]}", "|7" },
        { "{\"a\":\"x\"}", "key \"a\": \"x\" is not a number", "{csv: {types: {a: text}}, pick: [0]}",
          "|\"x\"" },
        { "{\"a\":[1]}", "key \"a\": holds a list", "{csv: {types: {a: text}}, pick: [0]}", "|\"[1]\"" },
        { "{\"a\":9007199254740993}", "would lose digits", "{csv: {types: {a: integer}}, pick: [0]}",
          "|9007199254740993" },
    };
    for (size_t i = 0; i < LS_COUNT(cases); i++) {
        struct text file = { 0 };
        for (int row = 0; row < 2000; row++)
            text_printf(&file, "{\"a\":%d,\"b\":\"%1000s\"}\n", row, "x");
        text_add(&file, cases[i].line);
        put(*state, "file", file.data, file.length);
        char *error = outcome(*state, "{pick: [0]}", NULL), *rows = outcome(*state, cases[i].fields, NULL);
        assert_contains(error, "line 2001: ");
        assert_contains(error, cases[i].error);
        assert_true(text_ends_with(rows, cases[i].last_row));
        free(error);
        free(rows);
        text_free(&file);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = { scratch_test(forms), scratch_test(errors),
                                        scratch_test(surprises_past_the_sample_name_their_setting) };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
