#include "tests/unit/support.h"

#include <math.h>
#include <signal.h>

#include "base/clock.h"
#include "base/cpu.h"
#include "base/files.h"
#include "base/memory.h"
#include "base/options.h"
#include "base/process.h"

static void copies_are_cut_between_characters(void **state)
{
    char small[5];
    (void)state;
    TEXT_COPY(small, "abc\xc3\xa9");
    assert_string_equal(small, "abc");
    TEXT_COPY(small, "a\xff\xc3\xa9z");
    assert_string_equal(small, "a?\xc3\xa9");
    assert_false(text_is_utf8("\xed\xa0\x80", 3));
    assert_false(text_is_utf8("\xc0\xaf", 2));
}

static void times_read_back(void **state)
{
    char text[CLOCK_TEXT_SIZE];
    int64_t wall_ms = 0;
    (void)state;
    assert_true(clock_parse("2024-02-29T13:00:00.250999+01:00", &wall_ms));
    assert_string_equal(clock_format(text, wall_ms, 6), "2024-02-29T12:00:00.250000Z");
    assert_string_equal(clock_format(text, wall_ms, 0), "2024-02-29T12:00:00Z");
    assert_false(clock_parse("2024-02-29T12:00:00", &wall_ms));
}

static void put(const char *root, const char *name, const char *content)
{
    struct ls_error err;
    char *path = path_resolve(root, name), *parent = path_parent(path);
    assert_ok(folder_make(parent, 0700, &err), err);
    assert_ok(file_publish(path, content, strlen(content), 0600, &err), err);
    free(parent);
    free(path);
}

static void quota_is_the_tightest_of_the_groups(void **state)
{
    const char *root = *state;
    assert_true(isinf(cpu_quota(root)));
    put(root, "proc/self/cgroup", "0::/a/b\n");
    put(root, "sys/fs/cgroup/a/b/cpu.max", "max 100000\n");
    put(root, "sys/fs/cgroup/a/cpu.max", "150000 100000\n");
    assert_true(cpu_quota(root) == 1.5);

    put(root, "proc/self/cgroup", "4:cpuset:/x\n3:cpu,cpuacct:/kubepods/pod1\n");
    put(root, "sys/fs/cgroup/cpu/cpu.cfs_period_us", "100000\n");
    put(root, "sys/fs/cgroup/cpu/cpu.cfs_quota_us", "-1\n");
    assert_true(isinf(cpu_quota(root)));
    put(root, "sys/fs/cgroup/cpu/cpu.cfs_quota_us", "50000\n");
    assert_true(cpu_quota(root) == 0.5);
}

static void memory_is_the_tightest_of_the_groups_and_the_machine(void **state)
{
    const char *root = *state;
    double machine = memory_allowance(root);
    put(root, "proc/self/cgroup", "4:memory:/pod\n");
    put(root, "sys/fs/cgroup/memory/memory.limit_in_bytes", "9223372036854771712\n");
    assert_true(isfinite(machine) && memory_allowance(root) == machine);
    put(root, "sys/fs/cgroup/memory/pod/memory.limit_in_bytes", "4096\n");
    assert_true(memory_allowance(root) == 4096);

    put(root, "proc/self/cgroup", "0::/a/b\n");
    put(root, "sys/fs/cgroup/a/b/memory.max", "max\n");
    put(root, "sys/fs/cgroup/a/memory.max", "8192\n");
    assert_true(memory_allowance(root) == 8192);
}

static void reading_stops_at_the_limit(void **state)
{
    struct ls_error err;
    struct text content = { 0 };
    char *path = scratch_file(*state, "five", "12345", 5);
    assert_int_equal(file_read(path, 4, &content, &err), LS_INVALID);
    assert_contains(err.text, "limit of 4");
    assert_ok(file_read(path, 5, &content, &err), err);
    assert_string_equal(content.data, "12345");
    text_free(&content);
    free(path);
}

static void children_report_how_they_ended(void **state)
{
    struct ls_error err;
    pid_t pid;
    int code = 0;
    (void)state;
    cJSON *variables = document("{CODE: '7', HOME: null}");
    const char *const exits[] = { "sh", "-c", "test -z \"$HOME\" && exit $CODE", NULL };
    assert_ok(process_start(&(struct process_options){ .argv = exits, .environment = variables }, &pid, &err),
              err);
    assert_true(process_wait(pid, 60000, &code));
    assert_int_equal(code, 7);
    cJSON_Delete(variables);

    const char *const sleeps[] = { "sleep", "100", NULL }, *const missing[] = { "/no/such/program", NULL };
    assert_ok(process_start(&(struct process_options){ .argv = sleeps }, &pid, &err), err);
    assert_false(process_wait(pid, 0, &code));
    assert_int_equal(process_stop(pid, SIGTERM, 60000), 128 + SIGTERM);
    assert_int_equal(process_start(&(struct process_options){ .argv = missing }, &pid, &err), LS_INVALID);
    assert_contains(err.text, "No such file");
}

static void options_stand_anywhere(void **state)
{
    struct ls_error err;
    struct option_list operands = { 0 };
    int64_t count = 0;
    bool flag = false;
    const struct option_spec table[] = { { "count", 'n', .integer = &count, .low = 1, .high = 9 },
                                         { "flag", .flag = &flag },
                                         { 0 } };
    (void)state;
    assert_ok(
        options_parse(7, (char *[]){ "x", "a", "-n", "3", "--flag", "--", "--b" }, table, &operands, &err),
        err);
    assert_true(flag && count == 3 && operands.count == 2);
    assert_string_equal(operands.items[1], "--b");
    assert_int_equal(options_parse(2, (char *[]){ "x", "--count=10" }, table, NULL, &err), LS_INVALID);
    assert_contains(err.text, "from 1 to 9");
    assert_int_equal(options_parse(2, (char *[]){ "x", "--cou" }, table, NULL, &err), LS_INVALID);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(copies_are_cut_between_characters),
        cmocka_unit_test(times_read_back),
        scratch_test(quota_is_the_tightest_of_the_groups),
        scratch_test(memory_is_the_tightest_of_the_groups_and_the_machine),
        scratch_test(reading_stops_at_the_limit),
        cmocka_unit_test(children_report_how_they_ended),
        cmocka_unit_test(options_stand_anywhere),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
