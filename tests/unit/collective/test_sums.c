#include <sys/resource.h>

#include "base/files.h"
#include "collective/kernels.h"
#include "ranks.h"

static const char *const transports[] = { "volume", "file", "tcp" };
static const char *const mixed_hosts[] = { "ab",    "abb",    "aab",     "aba",      "aabb",    "abab",
                                           "aaaab", "abcabc", "aabbbcc", "aaaabbbb", "abbaacca" };

static void check_counts(struct collective *c, const size_t *counts, size_t length)
{
    size_t most = counts[length - 1];
    struct collective_buffer *gradient = rank_buffer(c, most, BUFFER_PER_RANK);
    struct collective_buffer *own = rank_buffer(c, most, BUFFER_PER_RANK);
    struct collective_buffer *shared = rank_buffer(c, most, BUFFER_REPLICATED);
    for (unsigned i = 0; i < length; i++) {
        check_all_reduce(c, gradient, counts[i], 4 * i);
        check_step(c, gradient, own, counts[i], 4 * i + 1);
        check_step(c, gradient, shared, counts[i], 4 * i + 2);
        check_sum(c, LS_MIN(counts[i], 20011), 4 * i + 3);
    }
}

static void check_sizes(struct collective *c)
{
    static const size_t counts[] = { 0, 1, 15, 16, 17, 127, 1024, 2048, 2049, 4099, 40009 };
    check_counts(c, counts, LS_COUNT(counts));
}

/* More than one round between nodes can carry. */
static void check_large(struct collective *c)
{
    check_counts(c, (size_t[]){ (2 << 20) + 77 }, 1);
}

static void run_and_expect_no_files(struct gang gang, void **state)
{
    gang.folder = fresh_folder(state);
    gang_run(&gang);
    assert_false(file_exists(gang.folder));
}

static void one_to_eight_ranks_on_each_transport(void **state)
{
    for (int size = 1; size <= 8; size++) {
        const char *hosts = &"aaaaaaaa"[8 - size];
        for (size_t i = 0; i < LS_COUNT(transports); i++)
            run_and_expect_no_files(
                (struct gang){ .hosts = hosts, .transport = transports[i], .body = check_sizes }, state);
    }
}

static void mixed_placements(void **state)
{
    for (size_t i = 0; i < LS_COUNT(mixed_hosts); i++)
        run_and_expect_no_files((struct gang){ .hosts = mixed_hosts[i], .body = check_sizes }, state);
}

static void large_buffers(void **state)
{
    run_and_expect_no_files((struct gang){ .hosts = "ab", .transport = "tcp", .body = check_large }, state);
    run_and_expect_no_files((struct gang){ .hosts = "abc", .transport = "tcp", .body = check_large }, state);
    static const char *const hosts[] = { "aa", "aaa", "ab", "abc", "abaa" };
    for (size_t i = 0; i < LS_COUNT(hosts); i++)
        run_and_expect_no_files((struct gang){ .hosts = hosts[i], .body = check_large }, state);
}

static void on_a_disk(void **state)
{
    run_and_expect_no_files((struct gang){ .hosts = "aab", .body = check_sizes }, state);
}

static unsigned sequence_length;

static void check_sequence(struct collective *c)
{
    enum { MOST = 40000 };
    struct collective_buffer *gradient = rank_buffer(c, MOST, BUFFER_PER_RANK);
    struct collective_buffer *own = rank_buffer(c, MOST, BUFFER_PER_RANK);
    struct collective_buffer *shared = rank_buffer(c, MOST, BUFFER_REPLICATED);
    unsigned shared_seed = 1, own_seed = collective_rank(c);
    for (unsigned call = 0; call < sequence_length; call++) {
        size_t count = rand_r(&shared_seed) % MOST;
        count >>= rand_r(&shared_seed) % 50 ? 4 + rand_r(&shared_seed) % 10 : 0;
        if (rand_r(&own_seed) % 64 == 0)
            usleep(700); /* Long enough for the others to fall asleep, or to run ahead. */
        int kind = rand_r(&shared_seed) % 6;
        if (kind < 2)
            check_all_reduce(c, gradient, count, call);
        else if (kind < 4)
            check_step(c, gradient, kind == 2 ? own : shared, count, call);
        else if (kind == 4)
            check_sum(c, count, call);
        else
            expect(collective_barrier(c, &rank_error) == LS_OK);
    }
}

static void long_mixed_sequences(void **state)
{
    static const struct {
        const char *hosts;
        unsigned calls;
    } cases[] = {
        { "aa", 3000 }, { "aaaaaaaa", 2000 }, { "abcde", 500 }, { "abbaacc", 500 }, { "aaab", 500 }
    };
    for (size_t i = 0; i < LS_COUNT(cases); i++) {
        sequence_length = cases[i].calls;
        run_and_expect_no_files((struct gang){ .hosts = cases[i].hosts, .body = check_sequence }, state);
    }
}

static void allow_few_files(int rank)
{
    (void)rank;
    expect(setrlimit(RLIMIT_NOFILE, &(struct rlimit){ 32, 32 }) == 0);
}

static void check_once(struct collective *c)
{
    check_counts(c, (size_t[]){ 3, 9001 }, 2);
}

static void more_peers_than_descriptors(void **state)
{
    const char *hosts = "aaaaaaaaaaaaaaaaaaabbbbbcdcdcdefghijklmnopq";
    run_and_expect_no_files((struct gang){ .hosts = hosts, .prepare = allow_few_files, .body = check_once },
                            state);
}

static void slices_cover_the_count_in_order(void **state)
{
    (void)state;
    for (size_t count = 0; count < 700; count++) {
        for (int size = 1; size <= 9; size++) {
            size_t next = 0;
            for (int rank = 0; rank < size; rank++) {
                struct slice slice = collective_slice(count, rank, size);
                assert_int_equal(slice.begin, next);
                assert_true(slice.begin % 16 == 0 || slice.begin == slice.end);
                assert_in_range(slice.end - slice.begin, 0, count / size + 16);
                next = slice.end;
            }
            assert_int_equal(next, count);
        }
    }
}

static void every_kernel_gives_the_same_bits(void **state)
{
    (void)state;
    enum { MOST = 150 };
    float left[MOST], right[MOST];
    for (int i = 0; i < MOST; i++) {
        left[i] = i % 7 ? 1.0F / (float)(i + 3) : 1e-41F;
        right[i] = i % 5 ? -0.37F * (float)i : 3e-42F;
    }
    for (size_t k = 0; k < add_kernel_count; k++) {
        for (size_t count = 0; add_kernels[k].supported() && count < MOST - 1; count++) {
            float expected[MOST] = { 0 }, out[MOST] = { 0 }, twin[MOST] = { 0 };
            for (size_t i = 1; i <= count; i++)
                expected[i] = left[i] + right[i];
            memcpy(twin + 1, right + 1, count * sizeof(float));
            add_kernels[k].add(out + 1, twin + 1, left + 1, twin + 1, count);
            assert_memory_equal(out, expected, sizeof out);
            assert_memory_equal(twin, expected, sizeof twin);
        }
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(slices_cover_the_count_in_order),
        cmocka_unit_test(every_kernel_gives_the_same_bits),
        memory_test(one_to_eight_ranks_on_each_transport),
        memory_test(mixed_placements),
        memory_test(large_buffers),
        scratch_test(on_a_disk),
        memory_test(long_mixed_sequences),
        memory_test(more_peers_than_descriptors),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
