/* A node's mappings are consecutive parts of one file. The file has no name by the time it takes any room, so
 * that killed ranks leave no memory behind. */
#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "base/memory.h"
#include "collective/handover.h"
#include "collective/node_control.h"
#include "collective/roster.h"

struct mapping {
    struct mapping *next;
    void *address;
    size_t bytes;
};

static void close_if_open(int fd)
{
    if (fd >= 0)
        close(fd);
}

/* Takes the blocks now, since a store that finds the disk full would raise SIGBUS. In memory, whoever takes a
 * page is charged for it and gets it on its own NUMA node. */
static bool reserve_own_part(const struct node *node, size_t pages, size_t page)
{
    size_t begin = pages * node->index / node->size, end = pages * (node->index + 1) / node->size;
    if (begin == end)
        return true;
    do
        errno = posix_fallocate(node->file, node->file_bytes + begin * page, (end - begin) * page);
    while (errno == EINTR);
    return errno == 0;
}

/* The memory may be touched once all members have done this. */
static ls_status extend(struct node *node, size_t bytes, void **out, struct ls_error *err)
{
    size_t page = sysconf(_SC_PAGESIZE), pages = LS_MAX((bytes + page - 1) / page, 1);
    bool shared = node->size > 1;
    if (shared && !reserve_own_part(node, pages, page))
        return ls_fail(err, LS_IO, "reserve %zu bytes of shared memory for %s: %m", bytes, node->folder);
    void *address =
        mmap(NULL, pages * page, PROT_READ | PROT_WRITE, shared ? MAP_SHARED : MAP_PRIVATE | MAP_ANONYMOUS,
             shared ? node->file : -1, shared ? node->file_bytes : 0);
    if (address == MAP_FAILED)
        return ls_fail(err, LS_IO, "map %zu bytes: %m", bytes);
    if (!shared)
        madvise(address, pages * page, MADV_HUGEPAGE);
    struct mapping *mapping = memory_new(1, sizeof *mapping);
    *mapping = (struct mapping){ node->mappings, address, pages * page };
    node->mappings = mapping;
    node->file_bytes += mapping->bytes;
    *out = address;
    return LS_OK;
}

ls_status node_map(struct node *node, size_t bytes, void **out, struct ls_error *err)
{
    ls_status rc = extend(node, bytes, out, err);
    return rc == LS_OK ? node_barrier(node) : rc;
}

/* The kernel keeps writing a mapped file back to its disk or server, and stalls whoever dirties it faster: on
 * GlusterFS, 16 MiB then take 40 times as long. So the leader offers a file that lives only in memory. */
static ls_status share_memory_file(struct node *node, const struct node_meeting *meeting,
                                   struct ls_error *err)
{
    struct statfs mount;
    bool wanted = node->size > 1 && (statfs(node->folder, &mount) != 0 || mount.f_type != TMPFS_MAGIC);
    bool leads = node->index == 0, agreed = true;
    int rank = node->watch->rank, listener = wanted && !leads ? handover_listen(node->folder, rank) : -1;
    int fd = wanted && leads ? memfd_create("lockstep", MFD_CLOEXEC) : -1;
    ls_status rc = meeting->meet(meeting->context, &agreed, err);
    for (int i = 1; rc == LS_OK && fd >= 0 && i < node->size; i++)
        handover_send(node->folder, node->ranks[i], fd);
    if (rc == LS_OK)
        rc = meeting->meet(meeting->context, &agreed, err);
    if (!leads)
        fd = handover_take(node->folder, rank, listener);
    agreed = fd >= 0;
    if (rc == LS_OK)
        rc = meeting->meet(meeting->context, &agreed, err);
    if (rc == LS_OK && agreed)
        node->file = fd;
    else
        close_if_open(fd);
    node->written_back = wanted && !agreed;
    return rc;
}

static ls_status share_folder_file(struct node *node, const struct node_meeting *meeting,
                                   struct ls_error *err)
{
    bool wanted = node->size > 1 && node->file < 0, leads = node->index == 0, agreed = true;
    int leader = node->ranks[0];
    if (wanted && leads && (node->file = roster_create(node->folder, FILE_MEMORY, leader, 0)) < 0)
        return ls_fail(err, LS_IO, "make the shared memory in %s: %m", node->folder);
    ls_status rc = meeting->meet(meeting->context, &agreed, err);
    if (rc != LS_OK)
        return rc;
    if (wanted && !leads && (node->file = roster_open(node->folder, FILE_MEMORY, leader, O_RDWR)) < 0)
        return ls_fail(err, LS_IO, "open rank %d's shared memory in %s: %m", leader, node->folder);
    rc = meeting->meet(meeting->context, &agreed, err);
    if (wanted && leads)
        roster_remove(node->folder, FILE_MEMORY, leader);
    return rc;
}

ls_status node_open(struct node *node, const struct node_meeting *meeting, struct ls_error *err)
{
    void *address = NULL;
    ls_status rc = share_memory_file(node, meeting, err);
    if (rc == LS_OK)
        rc = share_folder_file(node, meeting, err);
    if (rc == LS_OK && node->size > 1)
        rc = extend(node, sizeof(struct control) + node->size * sizeof(struct member), &address, err);
    if (rc == LS_OK)
        rc = meeting->meet(meeting->context, &(bool){ true }, err);
    if (rc != LS_OK || !address)
        return rc;
    node->control = address;
    sched_getaffinity(0, sizeof(cpu_set_t), &node->control->members[node->index].affinity);
    if ((rc = node_barrier(node)) == LS_OK)
        node_choose_waiting(node);
    return rc;
}

void node_close(struct node *node)
{
    for (struct mapping *mapping; (mapping = node->mappings);) {
        node->mappings = mapping->next;
        munmap(mapping->address, mapping->bytes);
        free(mapping);
    }
    close_if_open(node->file);
    node->file = -1;
    node->control = NULL;
}
