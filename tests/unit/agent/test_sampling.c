/* Sampling, on imitations of /proc. */
#include "tests/unit/support.h"

#include <stdlib.h>
#include <unistd.h>

#include "agent/cgroup.h"
#include "agent/process_tree.h"
#include "agent/sampler.h"
#include "agent/volume.h"
#include "base/files.h"

/* Above any real process id, so never the test's own. */
#define WORKER "5000001"
#define MOUNT WORKER "/root/sys/fs/cgroup/"
enum { WORKER_PID = 5000001, OUTSIDER = 7 };

static void put_bytes(const char *proc, const char *name, const char *data, size_t length)
{
    struct ls_error err;
    char *path = path_resolve(proc, name), *folder = path_parent(path);
    assert_ok(folder_make(folder, 0700, &err), err);
    free(scratch_file(proc, name, data, length));
    free(folder);
    free(path);
}

static void put(const char *proc, const char *name, const char *text)
{
    put_bytes(proc, name, text, strlen(text));
}

static void put_process(const char *proc, int pid, int parent, int own_seconds, int reaped_seconds)
{
    long ticks = sysconf(_SC_CLK_TCK);
    char *name = text_format("%d/stat", pid);
    char *stat = text_format("%d (odd) name) S %d 0 0 0 -1 0 0 0 0 0 %ld 0 %ld 0 20 0 1 0 %d 0 10 0\n", pid,
                             parent, own_seconds * ticks, reaped_seconds * ticks, pid);
    put(proc, name, stat);
    free(name);
    free(stat);
}

static void remove_file(const char *proc, const char *name)
{
    struct ls_error err;
    char *path = path_resolve(proc, name);
    assert_ok(folder_remove(path, &err), err);
    free(path);
}

static void put_v2_worker(const char *proc)
{
    static const char environment[] = ENV_RUN_UID "=u\0" ENV_RANK "=1\0" ENV_METRICS_URL "=x";
    put_process(proc, WORKER_PID, 0, 0, 0);
    put_bytes(proc, WORKER "/environ", environment, sizeof environment);
    /* A later `kubectl exec`, and the sandbox. */
    put_process(proc, WORKER_PID + 1, 0, 0, 0);
    put_bytes(proc, "5000002/environ", environment, sizeof environment);
    put_process(proc, 1, 0, 0, 0);
    put(proc, WORKER "/cgroup", "0::/../worker\n");
    put(proc, MOUNT "cgroup.procs", "5000002\n" WORKER "\n");
    put(proc, MOUNT "cpu.stat", "usage_usec 2000000\nuser_usec 5\n");
    put(proc, MOUNT "memory.current", "9000\n");
    put(proc, MOUNT "memory.stat", "anon 1\nactive_file 2\ninactive_file 4000\n");
}

/* These two take the place of the outbox and the board, and keep what the sampler last gave each. */
static char last_row[1024], last_warning[64];

bool outbox_add_records(struct outbox *outbox, struct text *records)
{
    (void)outbox;
    TEXT_COPY(last_row, records->data);
    text_free(records);
    return true;
}

void board_warn(struct board *board, const char *reason, const char *format, ...)
{
    (void)board, (void)format;
    TEXT_COPY(last_warning, reason);
}

static struct sampler *start_sampler(const char *proc)
{
    static const struct identity identity = { .run_uid = "u", .rank = 1 };
    last_row[0] = last_warning[0] = '\0';
    return sampler_new(proc, &identity, NULL, NULL);
}

static void put_network(const char *proc)
{
    char *name = text_format("%d/net/dev", getpid());
    put(proc, name,
        "Inter-| Receive | Transmit\n face |bytes packets|bytes packets\n"
        "    lo: 900 1 0 0 0 0 0 0 900 1 0 0 0 0 0 0\n"
        "  eth0:100 1 0 0 0 0 0 0 20 1 0 0 0 0 0 0\n"
        "  net1: 11 1 0 0 0 0 0 0 2 1 0 0 0 0 0 0\n");
    free(name);
}

static bool has(const char *folder, const char *name)
{
    char *path = path_resolve(folder, name);
    bool exists = file_exists(path);
    free(path);
    return exists;
}

static void exchange_files_go_with_the_last_killed_worker(void **state)
{
    const char *folder = *state;
    struct identity identity = { .run_uid = "u", .run_folder = folder, .attempt = 1, .rank = 1 };
    static const char *const files[] = { "attempt-0/exchange/rank-5",   "attempt-0/step-000001.h5",
                                         "attempt-1/exchange/rank-0",   "attempt-1/exchange/rank-1",
                                         "attempt-1/exchange/outbox-0", "attempt-1/exchange/outbox-1" };
    for (size_t i = 0; i < LS_COUNT(files); i++)
        put(folder, files[i], "");
    put(folder, "attempt-1/partitions/a.h5", "");
    put_v2_worker(folder);
    volume_sweep(folder, &identity);
    assert_true(has(folder, "attempt-1/exchange/rank-1"));

    remove_file(folder, WORKER);
    remove_file(folder, "5000002");
    volume_sweep(folder, &identity);
    assert_false(has(folder, "attempt-1/exchange/rank-1"));
    assert_true(has(folder, "attempt-1/exchange/outbox-1"));

    assert_true(has(folder, "attempt-1/partitions/a.h5"));

    identity.rank = 0;
    volume_sweep(folder, &identity);
    assert_false(has(folder, "attempt-1/partitions") || has(folder, "attempt-1/partitions.old"));
    assert_false(has(folder, "attempt-1/exchange"));
    assert_false(has(folder, "attempt-0/exchange"));
    assert_true(has(folder, "attempt-0/step-000001.h5"));
}

static void a_v2_container_gives_a_row_each_second(void **state)
{
    const char *proc = *state;
    struct sampler *sampler = start_sampler(proc);
    sampler_tick(sampler, 99);
    put_v2_worker(proc);
    sampler_tick(sampler, 100);
    assert_string_equal(last_row, "");

    put(proc, MOUNT "cpu.stat", "usage_usec 5000000\n");
    sampler_tick(sampler, 102);
    assert_contains(last_row, "\"cpu_cores\":1.500000,\"cpu_seconds\":5.000000,\"memory_bytes\":5000,"
                              "\"memory_peak_bytes\":5000,\"source\":\"cgroup2\"");

    remove_file(proc, MOUNT "memory.current");
    sampler_tick(sampler, 103);
    sampler_tick(sampler, 104);
    assert_string_equal(last_warning, "ResourcesUnreadable");
    assert_contains(last_row, "\"cpu_cores\":0.000000,\"cpu_seconds\":5.000000,\"memory_peak_bytes\"");

    /* A counter that was reset, and then an end between two rows. */
    put(proc, MOUNT "memory.current", "4100\n");
    put(proc, MOUNT "cpu.stat", "usage_usec 0\n");
    sampler_tick(sampler, 104.25);
    put(proc, MOUNT "cpu.stat", "usage_usec 250000\n");
    sampler_tick(sampler, 104.75);
    remove_file(proc, WORKER);
    sampler_finish(sampler, 104.9);
    assert_contains(last_row, "\"cpu_cores\":0.500000,\"cpu_seconds\":0.250000,\"memory_bytes\":100,");
}

static void a_v2_container_gives_limits_and_totals_up_to_its_death(void **state)
{
    const char *proc = *state;
    struct sampler *sampler = start_sampler(proc);
    put_v2_worker(proc);
    put_network(proc);
    put(proc, MOUNT "cpu.stat", "usage_usec 2000000\nnr_throttled 4\nthrottled_usec 750000\n");
    put(proc, MOUNT "cpu.max", "150000 100000\n");
    put(proc, MOUNT "memory.peak", "9500\n");
    put(proc, MOUNT "memory.max", "10000\n");
    put(proc, MOUNT "memory.events", "oom 3\noom_kill 0\noom_group_kill 0\n");
    put(proc, MOUNT "io.stat", "8:0 rbytes=10 wbytes=200 rios=1 wios=2 dbytes=7\n8:16 rbytes=5 wbytes=1\n");
    sampler_tick(sampler, 100);
    sampler_tick(sampler, 101);
    assert_contains(
        last_row,
        "\"cpu_limit_cores\":1.500000,\"throttled_seconds\":0.750000,\"memory_bytes\":5000,"
        "\"memory_peak_bytes\":9500,\"memory_limit_bytes\":10000,\"oom_kills\":0,\"disk_read_bytes\":15,"
        "\"disk_written_bytes\":201,\"network_received_bytes\":111,\"network_sent_bytes\":22,");

    put(proc, MOUNT "memory.events", "oom 4\noom_kill 1\n");
    remove_file(proc, WORKER "/stat");
    sampler_finish(sampler, 101.01);
    assert_contains(last_row, "\"oom_kills\":1,");
}

static void no_limit_and_the_nodes_network_are_unknown(void **state)
{
    const char *proc = *state;
    setenv(ENV_HOST_NETWORK, "1", 1);
    struct sampler *sampler = start_sampler(proc);
    unsetenv(ENV_HOST_NETWORK);
    put_v2_worker(proc);
    put_network(proc);
    put(proc, MOUNT "cpu.max", "max 100000\n");
    put(proc, MOUNT "memory.max", "max\n");
    sampler_tick(sampler, 100);
    sampler_finish(sampler, 101);
    assert_contains(last_row, "cgroup2");
    assert_true(!strstr(last_row, "limit") && !strstr(last_row, "network"));
}

static void the_period_is_a_setting(void **state)
{
    static const struct {
        const char *setting, *warning;
        double seconds;
    } cases[] = {
        { "5", "", 5 },
        { "0.25", "", 0.25 },
        { "0", "SampleSecondsInvalid", 1 },
        { "5s", "SampleSecondsInvalid", 1 },
        { "nan", "SampleSecondsInvalid", 1 },
    };
    put_v2_worker(*state);
    for (size_t i = 0; i < LS_COUNT(cases); i++) {
        setenv(ENV_SAMPLE_SECONDS, cases[i].setting, 1);
        struct sampler *sampler = start_sampler(*state);
        unsetenv(ENV_SAMPLE_SECONDS);
        assert_string_equal(last_warning, cases[i].warning);
        sampler_tick(sampler, 100);
        sampler_tick(sampler, 99.95 + cases[i].seconds);
        assert_string_equal(last_row, "");
        sampler_tick(sampler, 100 + cases[i].seconds);
        assert_contains(last_row, "cgroup2");
        sampler_finish(sampler, 200);
    }
}

static void a_nodes_cgroup_is_not_taken_for_the_workers(void **state)
{
    const char *proc = *state;
    struct cgroup cgroup;
    put_v2_worker(proc);
    put(proc, MOUNT "cgroup.procs", WORKER "\n7\n");
    assert_false(cgroup_open(&cgroup, proc, WORKER_PID, OUTSIDER));
    put(proc, MOUNT "cgroup.procs", "1\n");
    assert_false(cgroup_open(&cgroup, proc, WORKER_PID, OUTSIDER));
}

static void a_v1_container_has_other_files_and_units(void **state)
{
    const char *proc = *state;
    struct cgroup cgroup;
    put(proc, WORKER "/cgroup", "5:memory:/pod\n4:cpu,cpuacct:/pod\n0::/\n");
    put(proc, MOUNT "cpuacct/pod/cgroup.procs", WORKER "\n");
    put(proc, MOUNT "cpuacct/pod/cpuacct.usage", "2500000000\n");
    put(proc, MOUNT "memory/cgroup.procs", WORKER "\n");
    put(proc, MOUNT "memory/memory.usage_in_bytes", "9000\n");
    put(proc, MOUNT "memory/memory.stat", "inactive_file 1\ntotal_inactive_file 1000\n");
    put(proc, MOUNT "memory/memory.limit_in_bytes", "9223372036854771712\n");
    put(proc, MOUNT "cpu/cgroup.procs", WORKER "\n");
    put(proc, MOUNT "cpu/cpu.cfs_quota_us", "-1\n");
    put(proc, MOUNT "cpu/cpu.cfs_period_us", "100000\n");
    put(proc, MOUNT "blkio/cgroup.procs", WORKER "\n");
    put(proc, MOUNT "blkio/blkio.throttle.io_service_bytes",
        "8:0 Read 7\n8:0 Write 10\n8:0 Total 17\n8:1 Write 20\nTotal 37\n");
    require(cgroup_open(&cgroup, proc, WORKER_PID, OUTSIDER));
    struct store_sample usage = cgroup_read(&cgroup);
    assert_true(cgroup.version == 1 && usage.cpu_seconds == 2.5 && usage.memory_bytes == 8000);
    assert_true(usage.memory_limit_bytes < 0 && usage.cpu_limit_cores < 0);
    assert_true(usage.disk_read_bytes == 7 && usage.disk_written_bytes == 30);
    cgroup_close(&cgroup);
}

static void a_tree_counts_each_descendant_once(void **state)
{
    const char *proc = *state;
    struct proc_process root;
    struct process_tree tree;
    put_process(proc, 50, 1, 1, 0);
    put_process(proc, 60, 50, 2, 0);
    put_process(proc, 40, 60, 4, 0);
    put_process(proc, 70, 1, 100, 0);
    require(proc_read_process(proc, 50, &root));
    process_tree_open(&tree, proc, &root);
    struct store_sample usage = process_tree_read(&tree, 0);
    assert_int_equal(usage.cpu_seconds, 7);
    assert_int_equal(usage.memory_bytes, 30 * sysconf(_SC_PAGESIZE));

    /* The child is reaped, and the orphan that it leaves works on and then ends. */
    remove_file(proc, "60");
    put_process(proc, 50, 1, 1, 2);
    put_process(proc, 40, 1, 5, 0);
    assert_int_equal(process_tree_read(&tree, 0).cpu_seconds, 8);
    remove_file(proc, "40");
    put_process(proc, 50, 1, 2, 2);
    assert_int_equal(process_tree_read(&tree, 0).cpu_seconds, 9);
    process_tree_close(&tree);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        scratch_test(exchange_files_go_with_the_last_killed_worker),
        scratch_test(a_v2_container_gives_a_row_each_second),
        scratch_test(a_v2_container_gives_limits_and_totals_up_to_its_death),
        scratch_test(no_limit_and_the_nodes_network_are_unknown),
        scratch_test(the_period_is_a_setting),
        scratch_test(a_nodes_cgroup_is_not_taken_for_the_workers),
        scratch_test(a_v1_container_has_other_files_and_units),
        scratch_test(a_tree_counts_each_descendant_once),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
