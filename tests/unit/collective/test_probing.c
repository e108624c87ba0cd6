/* What ranks find out about their mount and each other. */
#include <linux/magic.h>
#include <sys/vfs.h>

#include "ranks.h"

static struct {
    const char *nodes; /* A letter for each rank: the nodes that probing must find. */
    const char *description;
    struct mount_faults faults;
    unsigned faulty; /* A bit for each rank that has the faults. */
} scene;

static void set_faults(int rank)
{
    if (scene.faulty >> rank & 1)
        mount_faults = scene.faults;
}

static void check_node(struct collective *c)
{
    int rank = collective_rank(c), size = collective_size(c), index = 0, members = 0;
    for (int other = 0; other < size; other++) {
        members += scene.nodes[other] == scene.nodes[rank];
        index += scene.nodes[other] == scene.nodes[rank] && other < rank;
    }
    expect(collective_node(c).rank == index && collective_node(c).size == members);
    expect(strstr(collective_describe(c), scene.description));

    void *memory = NULL;
    expect(collective_share(c, size, &memory, &rank_error) == LS_OK && (uintptr_t)memory % 4096 == 0);
    char *marks = memory;
    marks[rank] = 1;
    expect(collective_barrier(c, &rank_error) == LS_OK);
    for (int other = 0; other < size; other++)
        expect(marks[other] == (scene.nodes[other] == scene.nodes[rank]));

    struct collective_buffer *buffer = rank_buffer(c, 200001, BUFFER_PER_RANK);
    for (unsigned round = 0; round < 6; round++)
        check_all_reduce(c, buffer, round % 2 ? buffer->capacity : 99, round);
}

static void expect_nodes(void **state, const char *transport, const char *hosts, const char *nodes,
                         const char *description)
{
    scene.nodes = nodes;
    scene.description = description;
    gang_run(
        &(struct gang){ fresh_folder(state), hosts, transport, .prepare = set_faults, .body = check_node });
}

static void set_scene(struct mount_faults faults, unsigned faulty)
{
    scene.faults = faults;
    scene.faulty = faulty;
}

static void ranks_of_a_host_share_memory(void **state)
{
    set_scene((struct mount_faults){ 0 }, 0);
    expect_nodes(state, "volume", "a", "a", "1 rank");
    expect_nodes(state, "volume", "aaa", "aaa", "3 ranks on 1 node, through a mapped file");
    expect_nodes(state, "volume", "abacb", "abacb", "5 ranks on 3 nodes");
    expect_nodes(state, "file", "aaa", "abc", "3 ranks, through direct file I/O");
}

static void a_stale_mapping_is_not_taken_for_a_shared_one(void **state)
{
    set_scene((struct mount_faults){ .stale_mappings = true }, 1U << 2);
    expect_nodes(state, "volume", "aaaa", "aaba", "2 nodes");
    set_scene((struct mount_faults){ .stale_mappings = true }, 1U << 0);
    expect_nodes(state, "volume", "aaa", "abb", "2 nodes");
}

static void a_mount_may_refuse_shared_mappings(void **state)
{
    set_scene((struct mount_faults){ .no_shared_mappings = true }, ~0U);
    expect_nodes(state, "volume", "aaa", "abc", "through direct file I/O");
}

static void a_disk_is_mapped_only_if_memory_cannot_be_handed_over(void **state)
{
    struct statfs mount;
    require(statfs(*state, &mount) == 0);
    if (mount.f_type == TMPFS_MAGIC)
        skip();
    set_scene((struct mount_faults){ 0 }, 0);
    expect_nodes(state, "volume", "aaba", "aaba", "through a mapped file within");
    set_scene((struct mount_faults){ .no_sockets = true }, 1U << 2);
    expect_nodes(state, "volume", "aaa", "aaa", "through a mapped file on the volume");
}

static void a_mount_may_refuse_direct_io(void **state)
{
    set_scene((struct mount_faults){ .no_direct_io = true }, ~0U);
    expect_nodes(state, "volume", "aba", "aba", "2 nodes");
}

static void torn_reads_are_tried_again(void **state)
{
    set_scene((struct mount_faults){ .torn_reads = true }, ~0U);
    expect_nodes(state, "file", "aaa", "abc", "through direct file I/O");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        memory_test(ranks_of_a_host_share_memory),
        memory_test(a_stale_mapping_is_not_taken_for_a_shared_one),
        memory_test(a_mount_may_refuse_shared_mappings),
        scratch_test(a_disk_is_mapped_only_if_memory_cannot_be_handed_over),
        memory_test(a_mount_may_refuse_direct_io),
        memory_test(torn_reads_are_tried_again),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
