/* What a process and its descendants use. A descendant that was seen once still counts when orphaned. */
#pragma once

#include "agent/proc.h"
#include "store/records.h"

/* A process's own totals, with those of the children that it has reaped. */
struct process_totals {
    double cpu_seconds;
    int64_t read_bytes, written_bytes;
};

struct tree_member {
    struct proc_process process;
    struct process_totals totals;
    int64_t shared_bytes; /* What is resident but counts for other processes. */
};

struct process_tree {
    const char *proc;
    struct tree_member *members; /* Parents before their children. */
    size_t member_count;
    pid_t *seen; /* All processes of the last scan, so that only new ones are read. */
    size_t seen_count;
    struct process_totals departed; /* Of members that ended with no member to reap them. */
    struct process_totals totals;
    bool has_disk, members_changed;
    double walk_debt_seconds,
        debt_at_seconds; /* CPU time spent on page tables, less what time has paid off. */
};

/* Borrows `proc`. */
void process_tree_open(struct process_tree *tree, const char *proc, const struct proc_process *root);
void process_tree_close(struct process_tree *tree);

/* Totals never fall. Memory is the resident size; pages that several members share count once. Limits,
 * throttling and OOM kills are unknown, since processes have none of their own. */
struct store_sample process_tree_read(struct process_tree *tree, double now_seconds);
