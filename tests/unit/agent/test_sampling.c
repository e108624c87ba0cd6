/* Sampling, on imitations of /proc. */
#include "tests/unit/support.h"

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

static void assert_row(struct outbox *outbox, const char *expected)
{
    require(outbox_count(outbox) > 0);
    assert_contains(outbox_oldest(outbox)->content.records.data, expected);
    outbox_remove_oldest(outbox);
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
    put_v2_worker(folder);
    volume_sweep(folder, &identity);
    assert_true(has(folder, "attempt-1/exchange/rank-1"));

    remove_file(folder, WORKER);
    remove_file(folder, "5000002");
    volume_sweep(folder, &identity);
    assert_false(has(folder, "attempt-1/exchange/rank-1"));
    assert_true(has(folder, "attempt-1/exchange/outbox-1"));

    identity.rank = 0;
    volume_sweep(folder, &identity);
    assert_false(has(folder, "attempt-1/exchange"));
    assert_false(has(folder, "attempt-0/exchange"));
    assert_true(has(folder, "attempt-0/step-000001.h5"));
}

static void a_v2_container_gives_a_row_each_second(void **state)
{
    const char *proc = *state;
    struct outbox *outbox = outbox_new(1 << 20, 0);
    struct board *board = board_new(outbox);
    struct identity identity = { .run_uid = "u", .rank = 1 };
    struct sampler *sampler = sampler_new(proc, &identity, outbox, board);
    sampler_tick(sampler, 99);
    put_v2_worker(proc);
    sampler_tick(sampler, 100);
    assert_int_equal(outbox_count(outbox), 0);

    put(proc, MOUNT "cpu.stat", "usage_usec 5000000\n");
    sampler_tick(sampler, 102);
    assert_row(
        outbox,
        "\"cpu_cores\":1.500000,\"cpu_seconds\":5.000000,\"memory_bytes\":5000,\"source\":\"cgroup2\"");

    remove_file(proc, MOUNT "memory.current");
    sampler_tick(sampler, 103);
    outbox_remove_oldest(outbox);
    sampler_tick(sampler, 104);
    assert_contains(outbox_oldest(outbox)->content.records.data, "ResourcesUnreadable");
    assert_row(outbox, "\"cpu_cores\":0.000000,\"cpu_seconds\":5.000000,\"source\"");

    /* A counter that was reset, and then an end between two rows. */
    put(proc, MOUNT "memory.current", "4100\n");
    put(proc, MOUNT "cpu.stat", "usage_usec 0\n");
    sampler_tick(sampler, 104.25);
    put(proc, MOUNT "cpu.stat", "usage_usec 250000\n");
    sampler_tick(sampler, 104.75);
    remove_file(proc, WORKER);
    sampler_finish(sampler, 104.9);
    assert_row(outbox, "\"cpu_cores\":0.500000,\"cpu_seconds\":0.250000,\"memory_bytes\":100,");
    board_free(board);
    outbox_free(outbox);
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
    require(cgroup_open(&cgroup, proc, WORKER_PID, OUTSIDER));
    struct usage usage = cgroup_read(&cgroup);
    assert_true(cgroup.version == 1 && usage.cpu_seconds == 2.5 && usage.memory_bytes == 8000);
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
    struct usage usage = process_tree_read(&tree);
    assert_int_equal(usage.cpu_seconds, 7);
    assert_int_equal(usage.memory_bytes, 30 * sysconf(_SC_PAGESIZE));

    /* The child is reaped, and the orphan that it leaves works on and then ends. */
    remove_file(proc, "60");
    put_process(proc, 50, 1, 1, 2);
    put_process(proc, 40, 1, 5, 0);
    assert_int_equal(process_tree_read(&tree).cpu_seconds, 8);
    remove_file(proc, "40");
    put_process(proc, 50, 1, 2, 2);
    assert_int_equal(process_tree_read(&tree).cpu_seconds, 9);
    process_tree_close(&tree);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        scratch_test(exchange_files_go_with_the_last_killed_worker),
        scratch_test(a_v2_container_gives_a_row_each_second),
        scratch_test(a_nodes_cgroup_is_not_taken_for_the_workers),
        scratch_test(a_v1_container_has_other_files_and_units),
        scratch_test(a_tree_counts_each_descendant_once),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
