/* What a process and its descendants use. A descendant that was seen once still counts when orphaned. */
#pragma once

#include "agent/proc.h"

struct process_tree {
    const char *proc;
    struct proc_process *members; /* Parents before their children. */
    size_t member_count;
    pid_t *seen; /* All processes of the last scan, so that only new ones are read. */
    size_t seen_count;
    double departed_cpu_seconds; /* Of members that ended with no member to reap them. */
    double cpu_seconds;
};

/* Borrows `proc`. */
void process_tree_open(struct process_tree *tree, const char *proc, const struct proc_process *root);
void process_tree_close(struct process_tree *tree);

/* CPU time never falls. Memory is the resident size; pages that several members share count once. */
struct usage process_tree_read(struct process_tree *tree);
