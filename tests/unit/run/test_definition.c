#include "tests/unit/support.h"

#include "base/files.h"
#include "run/rule.h"
#include "run/run.h"
#include "run/schema.h"

static void check_node(const cJSON *schema, const char *name)
{
    struct ls_error err;
    const cJSON *child;
    bool holds;
    if (!json_get(schema, "description"))
        fail_now("%s has no description", name);
    cJSON_ArrayForEach(child, json_get(schema, "x-kubernetes-validations")) {
        const char *rule = json_string(child, "rule", "");
        assert_non_null(json_get(child, "message"));
        if (!rule_is_about_change(rule))
            assert_ok(rule_evaluate(rule, NULL, &holds, &err), err);
    }
    cJSON_ArrayForEach(child, json_get(schema, "properties"))
        if (schema != schema_of_run() || !text_equal(child->string, "metadata"))
            check_node(child, child->string);
}

static void every_field_is_described_and_every_rule_understood(void **state)
{
    (void)state;
    check_node(schema_of_run(), "the resource");
}

static void rules_follow_cel(void **state)
{
    static const struct {
        const char *rule;
        bool holds;
    } cases[] = {
        { "true || false && false", true },
        { "(true || false) && false", false },
        { "!has(self.b.d) && has(self.b.c) && !self.off", true },
        { "self.a >= 2 && self.a < 2.5 && self.a != 3 && !(self.a > 2) && self.a <= 2", true },
        { "self.b.c in ['x', 'test/auc']", true },
        { "self.b.c in ['test', 'test/auc2']", false },
        { "self.b.c.startsWith('test/') == self.b.c.endsWith('/auc')", true },
        { "self.b.c.endsWith('a test/auc')", false },
        { "double(self.a) * 0.5 <= 1.0", true },
        { "double(self.a) * 0.6 <= 1.0", false },
    };
    struct ls_error err;
    bool holds;
    cJSON *self = document("{a: 2, b: {c: test/auc}, 'off': false}");
    (void)state;
    for (size_t i = 0; i < LS_COUNT(cases); i++) {
        assert_ok(rule_evaluate(cases[i].rule, self, &holds, &err), err);
        if (holds != cases[i].holds)
            fail_now("%s", cases[i].rule);
    }
    assert_int_equal(rule_evaluate("self.a + 2 > 1", self, &holds, &err), LS_INVALID);
    assert_int_equal(rule_evaluate("self.b.all(k, true)", self, &holds, &err), LS_INVALID);
    cJSON_Delete(self);
}

#define METADATA "metadata: {name: 1.a, uid: abcdef0123, namespace: team}"

static void frozen_defaults_outrank_this_releases(void **state)
{
    struct ls_error err;
    struct run run;
    cJSON *resource = document("{" METADATA ", spec: {data: {train: {path: a}}, model: {type: mlp}},"
                               " status: {defaults: {optimizer: {type: sgd, learningRate: 7}}}}");
    (void)state;
    assert_ok(run_open(&run, resource, &err), err);
    assert_string_equal(run.spec.optimizer.type, "sgd");
    assert_true(run.spec.optimizer.learning_rate == 7);
    run_close(&run);
    cJSON_Delete(resource);
}

static void the_record_has_defaults_and_no_secrets(void **state)
{
    struct ls_error err;
    struct run run;
    char stem[RUN_STEM_SIZE];
    cJSON *resource =
        document("{" METADATA ", spec: {data: {train: {path: a}}, model: {type: svm}, podTemplate:"
                 " {spec: {containers: [{name: worker, env: [{name: TOKEN, value: hunter2}]}]}}}}");
    (void)state;
    assert_ok(run_open(&run, resource, &err), err);
    cJSON *record = run_record(&run);
    char *text = json_print(record);
    assert_contains(text, "TOKEN");
    assert_null(strstr(text, "hunter2"));
    assert_string_equal(json_string(record, "spec.optimizer.type", ""), "lbfgs");
    run_stem(&run, stem);
    assert_string_equal(stem, "r1-a-abcdef01");
    free(text);
    cJSON_Delete(record);
    run_close(&run);
    cJSON_Delete(resource);
}

static void a_status_reads_back_unchanged(void **state)
{
    struct run_status status = { .phase = PHASE_FAILED,
                                 .reason = "Diverged",
                                 .message = "no",
                                 .attempt = 2,
                                 .recorded = true,
                                 .phase_since_ms = 1700000000123,
                                 .finished_ms = 1700000000123 };
    struct run_status again;
    (void)state;
    result_set_metric(&status.result, "train/loss", 1 / 0.0);
    cJSON *written = status_write(&status, NULL);
    char *text = json_print(written);
    cJSON *stored = document(text);
    status_read(&again, stored);
    cJSON *rewritten = status_write(&again, stored);
    assert_true(again.recorded && again.attempt == 2 && again.finished_ms == status.finished_ms);
    assert_true(cJSON_Compare(stored, rewritten, true));
    assert_null(json_get(written, "startedAt"));
    free(text);
    cJSON_Delete(written);
    cJSON_Delete(stored);
    cJSON_Delete(rewritten);
}

static void an_exit_record_fits_a_termination_message(void **state)
{
    struct ls_error err;
    struct exit_record record = { .outcome = EXIT_PEER, .blamed_rank = 3 }, again;
    struct text content = { 0 };
    char *path = scratch_file(*state, "exit", "", 0);
    memset(record.message, '\1', sizeof record.message - 1);
    assert_ok(exit_record_save(&record, path, &err), err);
    assert_ok(file_read(path, 4096, &content, &err), err);
    exit_record_parse(&again, content.data);
    assert_true(again.outcome == EXIT_PEER && again.blamed_rank == 3 && again.message[0] == '\1');
    text_free(&content);
    free(path);
}

static void a_memory_limit_is_read_in_any_unit(void **state)
{
    static const struct {
        const char *limit;
        int64_t bytes;
    } cases[] = { { "1Ki", 1024 },      { "1.5Gi", 3LL << 29 }, { "2k", 2000 },
                  { "3G", 3000000000 }, { "'1e3'", 1000 },      { "4096", 4096 },
                  { "1500m", 2 },       { "9Ei", 1LL << 62 },   { "1E", 1000000000000000000 } };
    (void)state;
    for (size_t i = 0; i < LS_COUNT(cases); i++) {
        char *text = text_format("resources: {limits: {memory: %s}}", cases[i].limit);
        cJSON *parsed = document(text);
        struct run_spec spec;
        spec_read(&spec, parsed);
        assert_int_equal(spec.memory_limit_bytes, cases[i].bytes);
        cJSON_Delete(parsed);
        free(text);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_field_is_described_and_every_rule_understood),
        cmocka_unit_test(rules_follow_cel),
        cmocka_unit_test(frozen_defaults_outrank_this_releases),
        cmocka_unit_test(the_record_has_defaults_and_no_secrets),
        cmocka_unit_test(a_status_reads_back_unchanged),
        cmocka_unit_test(a_memory_limit_is_read_in_any_unit),
        scratch_test(an_exit_record_fits_a_termination_message),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
