#include "tests/unit/support.h"

#include <math.h>

#include "base/yaml.h"

static void assert_reads_as(const char *yaml, const char *json)
{
    cJSON *value = document(yaml);
    char *printed = json_print(value);
    assert_string_equal(printed, json);
    free(printed);
    cJSON_Delete(value);
}

static void yaml_means_what_kubectl_takes_it_for(void **state)
{
    (void)state;
    assert_reads_as("[yes, No, ~, 1e-3, 1_000, 0x10, -.5, 010]", "[true,false,null,0.001,1000,16,-0.5,8]");
    assert_reads_as("['yes', \"1\", !!str 2, 1.2.3, 10Gi, -, nan, .inf]",
                    "[\"yes\",\"1\",\"2\",\"1.2.3\",\"10Gi\",\"-\",\"nan\",\".inf\"]");
    assert_reads_as("a: &x {p: 1, q: 2}\nb: {<<: *x, q: 3}",
                    "{\"a\":{\"p\":1,\"q\":2},\"b\":{\"q\":3,\"p\":1}}");
    assert_reads_as("\xef\xbb\xbf---\r\na: 1\r\n---\r\n", "{\"a\":1}");
    assert_reads_as("{\n\t\"a\": \"\\ud83d\\ude00\"}", "{\"a\":\"\xf0\x9f\x98\x80\"}");
}

static void bad_yaml_names_line_and_cause(void **state)
{
    static const char *const cases[][2] = {
        { "a: 1\nb: 2\na: 3", "line 3: the key \"a\" appears twice" },
        { "a:\n\tb: 1", "never tabs" },
        { "a: *nowhere", "no earlier anchor" },
        { "a: \"\\0\"", "NUL" },
        { "a: caf\xe9 x", "UTF-8" },
        { "a: 1\n---\nb: 2", "found 2" },
        { "a: &a [1,1,1,1,1,1,1,1,1]\nb: &b [*a,*a,*a,*a,*a,*a,*a,*a,*a]\nc: &c "
          "[*b,*b,*b,*b,*b,*b,*b,*b,*b]\n"
          "d: &d [*c,*c,*c,*c,*c,*c,*c,*c,*c]\ne: &e [*d,*d,*d,*d,*d,*d,*d,*d,*d]\nf: [*e,*e,*e,*e,*e,*e]",
          "expands" },
    };
    (void)state;
    for (size_t i = 0; i < LS_COUNT(cases); i++) {
        struct ls_error err;
        cJSON *value = NULL;
        assert_int_equal(yaml_to_json(cases[i][0], strlen(cases[i][0]), &value, &err), LS_INVALID);
        assert_contains(err.text, cases[i][1]);
    }
}

static void written_yaml_reads_back(void **state)
{
    (void)state;
    cJSON *value =
        document("{a: [{b: 'no', c: []}, [1e-8, 'x: y'], ''], 'on': {}, d: \"two\\nlines\", e: '7'}");
    struct text yaml = { 0 };
    yaml_write(&yaml, value);
    cJSON *again = document(yaml.data);
    assert_true(cJSON_Compare(value, again, true));
    cJSON_Delete(again);
    cJSON_Delete(value);
    text_free(&yaml);
}

static void json_is_strict(void **state)
{
    static const char *const refused[] = { "", "{} x", "\"a\\u0000b\"", "\"\xff\"", "[1,", "NaN" };
    (void)state;
    for (size_t i = 0; i < LS_COUNT(refused); i++) {
        cJSON *value = NULL;
        assert_int_equal(json_parse(refused[i], strlen(refused[i]), &value, &(struct ls_error){ 0 }),
                         LS_INVALID);
    }
}

static void numbers_survive_printing(void **state)
{
    const double values[] = {
        0.1 + 0.2, 1e15 + 1, 5e-324, -1.7976931348623157e308, INFINITY, -INFINITY, NAN
    };
    (void)state;
    for (size_t i = 0; i < LS_COUNT(values); i++) {
        struct ls_error err;
        cJSON *object = cJSON_CreateObject(), *again = NULL;
        json_set_number(object, "a.b", values[i]);
        char *text = json_print(object);
        assert_ok(json_parse(text, strlen(text), &again, &err), err);
        double read = json_number(again, "a.b", 0);
        assert_true(read == values[i] || (isnan(read) && isnan(values[i])));
        assert_null(json_get(again, "A.b"));
        free(text);
        cJSON_Delete(object);
        cJSON_Delete(again);
    }
}

static void quantities_mean_what_kubernetes_takes_them_for(void **state)
{
    static const struct {
        const char *text;
        double amount;
    } cases[] = { { "0", 0 },     { "7", 7 },      { "500m", 0.5 },    { "9000m", 9 },
                  { "2k", 2000 }, { "2Ki", 2048 }, { "1.5G", 1.5e9 },  { "1Ei", 0x1p60 },
                  { "1E", 1e18 }, { "1E3", 1000 }, { "250000u", 0.25 } };
    (void)state;
    for (size_t i = 0; i < LS_COUNT(cases); i++)
        assert_true(text_to_quantity(cases[i].text) == cases[i].amount);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(yaml_means_what_kubectl_takes_it_for),
        cmocka_unit_test(bad_yaml_names_line_and_cause),
        cmocka_unit_test(written_yaml_reads_back),
        cmocka_unit_test(json_is_strict),
        cmocka_unit_test(numbers_survive_printing),
        cmocka_unit_test(quantities_mean_what_kubernetes_takes_them_for),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
