#include "agent/process_tree.h"

#include <math.h>
#include <stdlib.h>
#include <time.h>

#include "base/memory.h"

/* Walks over page tables get this share of a core, and may run ahead of it when members come and go. */
static const double walk_share = 0.001, most_debt_seconds = 0.1;

static void add_member(struct process_tree *tree, const struct proc_process *process, int64_t shared_bytes)
{
    tree->members = memory_resize(tree->members, tree->member_count + 1, sizeof *tree->members);
    tree->members[tree->member_count++] =
        (struct tree_member){ .process = *process, .shared_bytes = shared_bytes };
    tree->members_changed = true;
}

static bool is_member(const struct process_tree *tree, pid_t pid)
{
    for (size_t i = 0; i < tree->member_count; i++)
        if (tree->members[i].process.pid == pid)
            return true;
    return false;
}

void process_tree_open(struct process_tree *tree, const char *proc, const struct proc_process *root)
{
    *tree = (struct process_tree){ .proc = proc };
    add_member(tree, root, 0);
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
    /* Ids wrap around, so a child may be listed before its parent. Until a walk, it is taken for a fork. */
    for (size_t parent = 0; parent < tree->member_count; parent++)
        for (size_t i = 0; i < new_count; i++)
            if (arrivals[i].parent == tree->members[parent].process.pid && !is_member(tree, arrivals[i].pid))
                add_member(tree, &arrivals[i],
                           LS_MIN(arrivals[i].resident_bytes, tree->members[parent].process.resident_bytes));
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

static void add_totals(struct process_totals *sum, const struct process_totals *part)
{
    sum->cpu_seconds += part->cpu_seconds;
    sum->read_bytes += part->read_bytes;
    sum->written_bytes += part->written_bytes;
}

/* False if it is gone. */
static bool refresh_member(struct process_tree *tree, struct tree_member *member)
{
    struct proc_process now;
    if (!proc_read_process(tree->proc, member->process.pid, &now) ||
        now.start_ticks != member->process.start_ticks)
        return false;
    sharpen_cpu(tree, &now);
    member->process = now;
    member->totals.cpu_seconds = now.own_cpu_seconds + now.reaped_cpu_seconds;
    char *io = proc_read("%s/%d/io", tree->proc, now.pid);
    int64_t read_bytes = proc_number(io, "read_bytes:"), written_bytes = proc_number(io, "write_bytes:");
    if (read_bytes >= 0 && written_bytes >= 0) {
        member->totals.read_bytes = read_bytes;
        member->totals.written_bytes = written_bytes;
        tree->has_disk = true;
    }
    free(io);
    return true;
}

/* Parents are read first, so a child that is reaped meanwhile is missed once rather than counted twice. */
static void refresh_members(struct process_tree *tree)
{
    size_t kept = 0;
    bool *gone = memory_new(tree->member_count + 1, sizeof *gone);
    for (size_t i = 0; i < tree->member_count; i++) {
        gone[i] = !refresh_member(tree, &tree->members[i]);
        if (gone[i] && !is_member(tree, tree->members[i].process.parent))
            add_totals(&tree->departed, &tree->members[i].totals);
    }
    for (size_t i = 0; i < tree->member_count; i++)
        if (!gone[i])
            tree->members[kept++] = tree->members[i];
    tree->members_changed |= kept < tree->member_count;
    tree->member_count = kept;
    free(gone);
}

static double thread_cpu_seconds(void)
{
    struct timespec used;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &used);
    return (double)used.tv_sec + (double)used.tv_nsec * 1e-9;
}

/* A process's proportional size costs a walk over its page tables: milliseconds for each GB. So walks are
 * rationed, and between them any growth counts as private. A lone process needs none. */
static void measure_sharing(struct process_tree *tree, double now_seconds)
{
    tree->walk_debt_seconds =
        fmax(tree->walk_debt_seconds - (now_seconds - tree->debt_at_seconds) * walk_share, 0);
    tree->debt_at_seconds = now_seconds;
    if (tree->member_count == 1)
        tree->members[0].shared_bytes = 0;
    if (tree->member_count < 2 || tree->walk_debt_seconds > (tree->members_changed ? most_debt_seconds : 0))
        return;
    double began_seconds = thread_cpu_seconds();
    for (struct tree_member *member = tree->members; member < tree->members + tree->member_count; member++) {
        char *rollup = proc_read("%s/%d/smaps_rollup", tree->proc, member->process.pid);
        member->shared_bytes = 1024 * (proc_number(rollup, "Rss:") - proc_number(rollup, "Pss:"));
        free(rollup);
    }
    tree->walk_debt_seconds += thread_cpu_seconds() - began_seconds;
    tree->members_changed = false;
}

/* The kernel's own mark, which also knows the spikes between readings. */
static int64_t peak_of(const struct process_tree *tree, pid_t pid)
{
    char *status = proc_read("%s/%d/status", tree->proc, pid);
    int64_t kilobytes = proc_number(status, "VmHWM:");
    free(status);
    return kilobytes < 0 ? -1 : kilobytes * 1024;
}

struct store_sample process_tree_read(struct process_tree *tree, double now_seconds)
{
    adopt_descendants(tree);
    refresh_members(tree);
    measure_sharing(tree, now_seconds);
    struct process_totals sum = tree->departed;
    int64_t memory_bytes = 0;
    for (const struct tree_member *member = tree->members; member < tree->members + tree->member_count;
         member++) {
        add_totals(&sum, &member->totals);
        memory_bytes += LS_MAX(member->process.resident_bytes - member->shared_bytes, 0);
    }
    tree->totals = (struct process_totals){ fmax(tree->totals.cpu_seconds, sum.cpu_seconds),
                                            LS_MAX(tree->totals.read_bytes, sum.read_bytes),
                                            LS_MAX(tree->totals.written_bytes, sum.written_bytes) };
    struct store_sample reading = store_sample_unknown(0);
    reading.cpu_seconds = tree->totals.cpu_seconds;
    if (memory_bytes > 0) {
        reading.memory_bytes = memory_bytes;
        reading.memory_peak_bytes = peak_of(tree, tree->members[0].process.pid);
    }
    if (tree->has_disk) {
        reading.disk_read_bytes = tree->totals.read_bytes;
        reading.disk_written_bytes = tree->totals.written_bytes;
    }
    return reading;
}
