#include "agent/process_tree.h"

#include <math.h>
#include <stdlib.h>
#include <time.h>

#include "base/memory.h"

static void add_member(struct process_tree *tree, const struct proc_process *process)
{
    tree->members = memory_resize(tree->members, tree->member_count + 1, sizeof *tree->members);
    tree->members[tree->member_count++] = *process;
}

static bool is_member(const struct process_tree *tree, pid_t pid)
{
    for (size_t i = 0; i < tree->member_count; i++)
        if (tree->members[i].pid == pid)
            return true;
    return false;
}

void process_tree_open(struct process_tree *tree, const char *proc, const struct proc_process *root)
{
    *tree = (struct process_tree){ .proc = proc };
    add_member(tree, root);
}

void process_tree_close(struct process_tree *tree)
{
    free(tree->members);
    free(tree->seen);
    *tree = (struct process_tree){ 0 };
}

static void adopt_descendants(struct process_tree *tree)
{
    size_t count, new_count = 0;
    pid_t *pids = proc_list(tree->proc, &count);
    struct proc_process *arrivals = NULL, process;
    for (size_t i = 0; i < count; i++) {
        if (tree->seen && bsearch(&pids[i], tree->seen, tree->seen_count, sizeof *pids, proc_compare_pids))
            continue;
        if (proc_read_process(tree->proc, pids[i], &process)) {
            arrivals = memory_resize(arrivals, new_count + 1, sizeof *arrivals);
            arrivals[new_count++] = process;
        }
    }
    /* Ids wrap around, so a child may be listed before its parent. */
    for (size_t parent = 0; parent < tree->member_count; parent++)
        for (size_t i = 0; i < new_count; i++)
            if (arrivals[i].parent == tree->members[parent].pid && !is_member(tree, arrivals[i].pid))
                add_member(tree, &arrivals[i]);
    free(arrivals);
    free(tree->seen);
    tree->seen = pids;
    tree->seen_count = count;
}

/* The process's clock counts nanoseconds, where /proc counts hundredths of a second. */
static void sharpen_cpu(const struct process_tree *tree, struct proc_process *process)
{
    clockid_t clock;
    struct timespec used;
    if (text_equal(tree->proc, "/proc") && clock_getcpuclockid(process->pid, &clock) == 0 &&
        clock_gettime(clock, &used) == 0)
        process->own_cpu_seconds = (double)used.tv_sec + (double)used.tv_nsec * 1e-9;
}

/* Parents are read first, so a child that is reaped meanwhile is missed once rather than counted twice. */
static void refresh_members(struct process_tree *tree)
{
    size_t kept = 0;
    bool *gone = memory_new(tree->member_count + 1, sizeof *gone);
    for (size_t i = 0; i < tree->member_count; i++) {
        struct proc_process *member = &tree->members[i], now;
        gone[i] = !proc_read_process(tree->proc, member->pid, &now) || now.start_ticks != member->start_ticks;
        if (!gone[i]) {
            sharpen_cpu(tree, &now);
            *member = now;
        } else if (!is_member(tree, member->parent)) {
            tree->departed_cpu_seconds += member->own_cpu_seconds + member->reaped_cpu_seconds;
        }
    }
    for (size_t i = 0; i < tree->member_count; i++)
        if (!gone[i])
            tree->members[kept++] = tree->members[i];
    tree->member_count = kept;
    free(gone);
}

/* The proportional size costs a walk over the page tables, so a lone process is spared it. */
static int64_t memory_of(const struct process_tree *tree, const struct proc_process *process)
{
    char *rollup = tree->member_count > 1 ? proc_read("%s/%d/smaps_rollup", tree->proc, process->pid) : NULL;
    int64_t kilobytes = proc_number(rollup, "Pss:");
    free(rollup);
    return kilobytes < 0 ? process->resident_bytes : kilobytes * 1024;
}

struct usage process_tree_read(struct process_tree *tree)
{
    adopt_descendants(tree);
    refresh_members(tree);
    double cpu_seconds = tree->departed_cpu_seconds;
    int64_t memory_bytes = 0;
    for (size_t i = 0; i < tree->member_count; i++) {
        cpu_seconds += tree->members[i].own_cpu_seconds + tree->members[i].reaped_cpu_seconds;
        memory_bytes += memory_of(tree, &tree->members[i]);
    }
    tree->cpu_seconds = fmax(tree->cpu_seconds, cpu_seconds);
    return (struct usage){ tree->cpu_seconds, memory_bytes > 0 ? memory_bytes : -1 };
}
