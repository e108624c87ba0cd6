/* Reading /proc and /sys. `proc` is the folder "/proc", or a test's imitation of it. */
#pragma once

#include <sys/types.h>

#include "base/text.h"

struct proc_process {
    pid_t pid, parent;
    bool ended;          /* A zombie, whose CPU time can still be read. */
    int64_t start_ticks; /* Tells it from a later process with the same id. */
    double own_cpu_seconds, reaped_cpu_seconds;
    int64_t resident_bytes;
};

/* The caller frees the result, which is NULL if the file cannot be read. */
char *proc_read(const char *path_format, ...) LS_PRINTF(1);
/* The same for a file in an open folder. */
char *proc_read_at(int folder, const char *name);
/* The number after `key` at the start of a line, or -1. The key "" gives the first. `text` may be NULL. */
int64_t proc_number(const char *text, const char *key);

/* The sum of the numbers that follow `key` anywhere in `text`, or -1 if `text` is NULL. */
int64_t proc_sum(const char *text, const char *key);

/* Totals of the process's network namespace, without loopback. False if they cannot be read. */
bool proc_read_network(const char *proc, pid_t pid, int64_t *received_bytes, int64_t *sent_bytes);

/* False if there is no such process. */
bool proc_read_process(const char *proc, pid_t pid, struct proc_process *process);
/* Every process id, ascending. The caller frees the result. */
pid_t *proc_list(const char *proc, size_t *count);
int proc_compare_pids(const void *a, const void *b);

/* The oldest process that started with ENV_METRICS_URL and this run and rank in its environment, or 0.
 * *hidden tells whether some process other than the first hides its environment from this user. */
pid_t proc_find_worker(const char *proc, const char *run_uid, int rank, bool *hidden);
