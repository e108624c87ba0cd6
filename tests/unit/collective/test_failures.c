#include <glob.h>
#include <pthread.h>
#include <signal.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/files.h"
#include "ranks.h"

/* A gang with the default timeout passes only if its ranks do not wait for it. */
enum { SHORT_TIMEOUT_MS = 1500, NOBODY = 65534 };

/* What the ranks of the running test act out. */
static struct {
    int victim, signal;
    const char *folder, *message;
} scene;

static const struct {
    const char *hosts, *transport;
} layouts[] = {
    { "aaa", "volume" }, { "abc", "volume" }, { "aabb", "volume" }, { "abab", "volume" }, { "abcd", "tcp" }
};

static void expect_blame(struct collective *c, ls_status rc)
{
    char *message = text_format("rank %d %s", scene.victim, scene.message);
    expect(rc == LS_PEER && collective_blamed_rank(c) == scene.victim && strstr(rank_error.text, message));
    expect(atomic_load(&rank_signals.awaited_rank) == -1);
    free(message);
}

static void lose_the_victim(struct collective *c)
{
    struct collective_buffer *buffer = rank_buffer(c, 50000, BUFFER_PER_RANK);
    check_all_reduce(c, buffer, buffer->capacity, 0);
    if (collective_rank(c) != scene.victim)
        expect_blame(c, collective_all_reduce(c, buffer, buffer->capacity, &rank_error));
    else if (scene.signal)
        raise(scene.signal);
}

static void a_peer_that_closes_fails_the_others_at_once(void **state)
{
    scene.signal = 0;
    scene.message = "left";
    for (size_t i = 0; i < LS_COUNT(layouts); i++) {
        for (scene.victim = 0; layouts[i].hosts[scene.victim]; scene.victim++) {
            struct gang gang = { fresh_folder(state), layouts[i].hosts, layouts[i].transport,
                                 .body = lose_the_victim };
            gang_run(&gang);
            assert_false(file_exists(gang.folder));
        }
    }
}

/* Rank 1 comes only after rank 0 has failed, so rank 0 must notice rank 2 while it waits for rank 1. */
static void leave_behind_a_slow_rank(struct collective *c)
{
    char *failed = text_format("%s/left-0", scene.folder);
    while (collective_rank(c) == 1 && !file_exists(failed))
        clock_sleep_ms(5);
    if (collective_rank(c) == 0)
        expect_blame(c, collective_barrier(c, &rank_error));
    free(failed);
}

static void a_slow_rank_does_not_hide_one_that_left(void **state)
{
    scene.victim = 2;
    scene.message = "left";
    gang_run(&(struct gang){ scene.folder = fresh_folder(state), "aaa", .body = leave_behind_a_slow_rank });
    gang_run(&(struct gang){ scene.folder = fresh_folder(state), "abc", .body = leave_behind_a_slow_rank });
    gang_run(
        &(struct gang){ scene.folder = fresh_folder(state), "abc", "tcp", .body = leave_behind_a_slow_rank });
}

static void over_tcp_a_killed_peer_fails_the_others_at_once(void **state)
{
    scene.signal = SIGKILL;
    scene.message = "left";
    for (scene.victim = 0; scene.victim < 4; scene.victim++)
        gang_run(&(struct gang){ fresh_folder(state), "abcd", "tcp", .body = lose_the_victim,
                                 .casualties = 1U << scene.victim });
}

static void killed_and_frozen_peers_are_named_by_all(void **state)
{
    static const struct {
        const char *hosts, *transport;
        int victim, signal;
    } cases[] = {
        { "aaa", "volume", 1, SIGKILL },  { "abc", "volume", 0, SIGSTOP }, { "aabb", "volume", 3, SIGSTOP },
        { "abab", "volume", 2, SIGKILL }, { "abcd", "tcp", 2, SIGSTOP },
    };
    scene.message = "did not arrive within 1.5 s";
    for (size_t i = 0; i < LS_COUNT(cases); i++) {
        scene.victim = cases[i].victim;
        scene.signal = cases[i].signal;
        gang_run(&(struct gang){ fresh_folder(state), cases[i].hosts, cases[i].transport,
                                 .timeout_ms = SHORT_TIMEOUT_MS, .body = lose_the_victim,
                                 .casualties = 1U << scene.victim });
    }
}

/* Rank 0 finds its peer's parcel waiting, and then makes no call until its own has arrived. */
static void go_quiet_after_a_round(struct collective *c)
{
    char *left = text_format("%s/left-1", scene.folder);
    if (collective_rank(c) == 0)
        clock_sleep_ms(200);
    mount_faults.held_writes = collective_rank(c) == 0;
    expect(collective_barrier(c, &rank_error) == LS_OK);
    while (collective_rank(c) == 0 && !file_exists(left))
        clock_sleep_ms(5);
    free(left);
}

static void a_write_that_the_mount_holds_back_still_arrives(void **state)
{
    gang_run(
        &(struct gang){ scene.folder = fresh_folder(state), "ab", "file", .body = go_quiet_after_a_round });
}

static void expect_peer_failure(int rank, ls_status rc)
{
    (void)rank;
    expect(rc == LS_PEER && strstr(rank_error.text, scene.message));
}

static void a_rank_that_never_arrives_is_named(void **state)
{
    scene.message = "rank 2 did not arrive";
    struct gang gang = { fresh_folder(state), "aa-", .open_timeout_ms = SHORT_TIMEOUT_MS,
                         .refused = expect_peer_failure };
    gang_run(&gang);
    gang.transport = "tcp";
    gang_run(&gang);
    assert_false(file_exists(gang.folder));
}

static void die_together(struct collective *c)
{
    check_all_reduce(c, rank_buffer(c, 100000, BUFFER_PER_RANK), 100000, 0);
    _exit(0);
}

static void dead_ranks_leave_no_memory_and_cannot_rejoin(void **state)
{
    const char *folder = fresh_folder(state);
    gang_run(&(struct gang){ folder, "aaa", .body = die_together });
    char *pattern = text_format("%s/*", folder);
    glob_t files;
    require(glob(pattern, 0, NULL, &files) == 0);
    for (size_t i = 0; i < files.gl_pathc; i++) {
        struct stat about;
        require(stat(files.gl_pathv[i], &about) == 0);
        assert_int_equal(about.st_size, 0);
    }
    globfree(&files);
    free(pattern);

    scene.message = "already has files of rank 1";
    gang_run(&(struct gang){ folder, "-a-", .refused = expect_peer_failure });
}

static void *cancel_once_waiting(void *unused)
{
    while (atomic_load(&rank_signals.awaited_rank) != 1)
        clock_sleep_ms(1);
    atomic_store(&rank_signals.cancelled, true);
    return unused;
}

static void cancel_a_wait(struct collective *c)
{
    if (collective_rank(c) == 1)
        raise(SIGSTOP);
    pthread_t thread;
    expect(pthread_create(&thread, NULL, cancel_once_waiting, NULL) == 0);
    expect(collective_barrier(c, &rank_error) == LS_PEER && strstr(rank_error.text, "cancelled"));
    expect(collective_blamed_rank(c) == -1);
    pthread_join(thread, NULL);
}

static void cancel_early(int rank)
{
    (void)rank;
    atomic_store(&rank_signals.cancelled, true);
}

static void a_wait_shows_its_rank_and_can_be_cancelled(void **state)
{
    gang_run(&(struct gang){ fresh_folder(state), "aa", .body = cancel_a_wait, .casualties = 2 });
    gang_run(&(struct gang){ fresh_folder(state), "ab", .body = cancel_a_wait, .casualties = 2 });
    gang_run(&(struct gang){ fresh_folder(state), "ab", "tcp", .body = cancel_a_wait, .casualties = 2 });
    scene.message = "cancelled";
    gang_run(&(struct gang){ fresh_folder(state), "a-", "tcp", .prepare = cancel_early,
                             .refused = expect_peer_failure });
    gang_run(
        &(struct gang){ fresh_folder(state), "a-", .prepare = cancel_early, .refused = expect_peer_failure });
}

static void run_out_of_room(struct collective *c)
{
    struct collective_buffer *buffer;
    mount_faults.no_room = collective_rank(c) == scene.victim;
    ls_status rc = collective_allocate(c, 100000, BUFFER_PER_RANK, &buffer, &rank_error);
    if (mount_faults.no_room)
        expect(rc == LS_IO && strstr(rank_error.text, "No space left") &&
               strstr(rank_error.text, scene.folder));
    else
        expect_blame(c, rc);
}

static void a_full_disk_is_an_error(void **state)
{
    scene.message = "left";
    for (scene.victim = 0; scene.victim < 3; scene.victim++) {
        gang_run(&(struct gang){ scene.folder = fresh_folder(state), "aaa", .body = run_out_of_room });
        assert_false(file_exists(scene.folder));
    }
}

static void drop_root(int rank)
{
    (void)rank;
    expect(geteuid() != 0 || (setgid(NOBODY) == 0 && setuid(NOBODY) == 0));
}

static void expect_identities(int rank, ls_status rc)
{
    (void)rank;
    char *own = text_format("this process has uid %u and gid %u", geteuid(), getegid());
    expect(rc == LS_IO && strstr(rank_error.text, own) && strstr(rank_error.text, "mode 0555"));
    free(own);
}

static void an_unwritable_folder_reports_uid_gid_and_mode(void **state)
{
    require(chmod(*state, 0555) == 0);
    gang_run(&(struct gang){ *state, "a-", .prepare = drop_root, .refused = expect_identities });
    gang_run(&(struct gang){ fresh_folder(state), "a-", .prepare = drop_root, .refused = expect_identities });
    require(chmod(*state, 0700) == 0);
}

static void bad_settings_are_refused(void **state)
{
    const struct {
        struct collective_config config;
        const char *message;
    } cases[] = {
        { { 0, 2, "pigeon", .folder = *state }, "\"pigeon\": choose from volume, file, tcp" },
        { { 2, 2, "volume", .folder = *state }, "rank 2 is not one of" },
        { { 0, 0, "volume", .folder = *state }, "not 0" },
        { { 0, 5000, "volume", .folder = *state }, "not 5000" },
        { { 0, 2, "volume", .folder = NULL }, "need a folder" },
    };
    for (size_t i = 0; i < LS_COUNT(cases); i++) {
        struct collective *c = NULL;
        assert_int_equal(collective_open(&cases[i].config, &c, &rank_error), LS_INVALID);
        assert_contains(rank_error.text, cases[i].message);
    }
}

static void bad_calls_are_refused(void **state)
{
    (void)state;
    for (int call = 0; call < 3; call++) {
        struct collective *c = NULL;
        struct collective_buffer *buffer = NULL;
        assert_ok(
            collective_open(&(struct collective_config){ .size = 1, .transport = "volume" }, &c, &rank_error),
            rank_error);
        assert_ok(collective_allocate(c, 10, BUFFER_REPLICATED, &buffer, &rank_error), rank_error);
        ls_status rc = call == 0 ? collective_all_gather(c, buffer, 11, &rank_error)
                       : call == 1
                           ? collective_all_reduce(c, buffer, 10, &rank_error)
                           : collective_allocate(c, SIZE_MAX / 2, BUFFER_PER_RANK, &buffer, &rank_error);
        assert_int_equal(rc, LS_INVALID);
        collective_close(c);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        memory_test(a_peer_that_closes_fails_the_others_at_once),
        memory_test(a_slow_rank_does_not_hide_one_that_left),
        memory_test(over_tcp_a_killed_peer_fails_the_others_at_once),
        memory_test(killed_and_frozen_peers_are_named_by_all),
        memory_test(a_write_that_the_mount_holds_back_still_arrives),
        memory_test(a_rank_that_never_arrives_is_named),
        memory_test(dead_ranks_leave_no_memory_and_cannot_rejoin),
        memory_test(a_wait_shows_its_rank_and_can_be_cancelled),
        memory_test(a_full_disk_is_an_error),
        memory_test(an_unwritable_folder_reports_uid_gid_and_mode),
        memory_test(bad_settings_are_refused),
        cmocka_unit_test(bad_calls_are_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
