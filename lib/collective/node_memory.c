#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/memory.h"
#include "collective/node_control.h"
#include "collective/roster.h"

struct mapping {
    struct mapping *next;
    void *address;
    size_t bytes;
};

/* A descriptor of -1 gives private memory. */
static ls_status map(struct node *node, int fd, size_t bytes, void **out, struct ls_error *err)
{
    int flags = fd < 0 ? MAP_PRIVATE | MAP_ANONYMOUS : MAP_SHARED;
    void *address = mmap(NULL, bytes, PROT_READ | PROT_WRITE, flags, fd, 0);
    if (address == MAP_FAILED)
        return ls_fail(err, LS_IO, "map %zu bytes: %m", bytes);
    if (fd < 0)
        madvise(address, bytes, MADV_HUGEPAGE);
    struct mapping *mapping = memory_new(1, sizeof *mapping);
    *mapping = (struct mapping){ node->mappings, address, bytes };
    node->mappings = mapping;
    *out = address;
    return LS_OK;
}

static ls_status refused(const struct node *node, size_t bytes, struct ls_error *err)
{
    return ls_fail(err, LS_IO, "reserve %zu bytes of shared memory in %s: %m", bytes, node->folder);
}

/* Takes the blocks now, since a store that finds the disk full would raise SIGBUS. On tmpfs, whoever takes a
 * page is charged for it and gets it on its own NUMA node. */
static bool reserve_own_part(const struct node *node, int fd, size_t bytes)
{
    size_t page = sysconf(_SC_PAGESIZE), part = ((bytes - 1) / node->size / page + 1) * page;
    size_t begin = part * node->index;
    if (begin >= bytes)
        return true;
    do
        errno = posix_fallocate(fd, begin, LS_MIN(part, bytes - begin));
    while (errno == EINTR);
    return errno == 0;
}

/* The file loses its name before it takes any room, so that killed ranks leave no memory behind. */
static ls_status map_together(struct node *node, size_t bytes, node_meeting *meet, void *context, void **out,
                              struct ls_error *err)
{
    bool leads = node->index == 0, shared = node->size > 1;
    ls_status rc = LS_OK;
    int fd = -1;
    if (shared && leads &&
        ((fd = roster_create(node->folder, FILE_MEMORY, node->ranks[0], 0)) < 0 || ftruncate(fd, bytes) != 0))
        rc = refused(node, bytes, err);
    if (rc == LS_OK)
        rc = meet(context, err);
    if (rc == LS_OK && !leads && (fd = roster_open(node->folder, FILE_MEMORY, node->ranks[0], O_RDWR)) < 0)
        rc = refused(node, bytes, err);
    if (rc == LS_OK)
        rc = meet(context, err);
    if (rc == LS_OK && shared && leads)
        roster_remove(node->folder, FILE_MEMORY, node->ranks[0]);
    if (rc == LS_OK && shared && !reserve_own_part(node, fd, bytes))
        rc = refused(node, bytes, err);
    if (rc == LS_OK)
        rc = map(node, fd, bytes, out, err);
    if (fd >= 0)
        close(fd);
    return rc == LS_OK ? meet(context, err) : rc;
}

static ls_status meet_at_barrier(void *node, struct ls_error *err)
{
    (void)err;
    return node_barrier(node);
}

ls_status node_map(struct node *node, size_t bytes, void **out, struct ls_error *err)
{
    return map_together(node, LS_MAX(bytes, 1), meet_at_barrier, node, out, err);
}

ls_status node_open(struct node *node, node_meeting *meet, void *context, struct ls_error *err)
{
    void *address = NULL;
    size_t bytes = sizeof(struct control) + node->size * sizeof(struct member);
    ls_status rc = map_together(node, bytes, meet, context, &address, err);
    if (rc != LS_OK || node->size == 1)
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
    node->control = NULL;
}
