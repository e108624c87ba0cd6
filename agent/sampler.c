#include "agent/sampler.h"

#include <stdlib.h>
#include <unistd.h>

#include "agent/cgroup.h"
#include "agent/process_tree.h"
#include "base/clock.h"
#include "base/memory.h"

enum { FIRST_PAUSE_MS = 10, SEARCH_PAUSE_MS = 50, STEADY_PAUSE_MS = 250 };
static const double row_seconds = 1, shortest_row_seconds = 0.1;
static const double eager_search_seconds = 60, hidden_patience_seconds = 5;

/* CPU time at a moment. Negative before the first reading. */
struct cpu_mark {
    double at_seconds, cpu_seconds;
};

struct sampler {
    const char *proc;
    const struct identity *identity;
    struct outbox *outbox;
    struct board *board;
    double search_began_seconds, hidden_since_seconds; /* 0 for not yet. */

    struct proc_process worker; /* Its pid is 0 while there is none. */
    struct cgroup cgroup;       /* Its version is 0 when the tree is used. */
    struct process_tree tree;
    double found_seconds, row_began_seconds;
    struct cpu_mark first, last; /* Of this row. */
    int64_t peak_memory_bytes;   /* Of this row, or -1. */
    bool has_row, last_row_lacked;
};

struct sampler *sampler_new(const char *proc, const struct identity *identity, struct outbox *outbox,
                            struct board *board)
{
    struct sampler *sampler = memory_new(1, sizeof *sampler);
    *sampler = (struct sampler){ .proc = proc, .identity = identity, .outbox = outbox, .board = board };
    return sampler;
}

void sampler_follow(struct sampler *sampler, pid_t pid, double now_seconds)
{
    if (!proc_read_process(sampler->proc, pid, &sampler->worker))
        return;
    if (!sampler->identity || !cgroup_open(&sampler->cgroup, sampler->proc, pid, getpid()))
        process_tree_open(&sampler->tree, sampler->proc, &sampler->worker);
    sampler->found_seconds = sampler->row_began_seconds = now_seconds;
    sampler->first = sampler->last = (struct cpu_mark){ now_seconds, -1 };
    sampler->peak_memory_bytes = -1;
    sampler->has_row = sampler->last_row_lacked = false;
}

static void send_sample(struct sampler *sampler, const struct store_sample *sample)
{
    struct text records = { 0 };
    store_record_sample(&records, sample);
    outbox_add_records(sampler->outbox, &records);
}

static void add_row(struct sampler *sampler, double now_seconds)
{
    static const char *const sources[] = { "processes", "cgroup1", "cgroup2" };
    double span_seconds = sampler->last.at_seconds - sampler->first.at_seconds;
    struct store_sample sample = store_sample_unknown(clock_wall_us());
    if (span_seconds > 0)
        sample.cpu_cores = (sampler->last.cpu_seconds - sampler->first.cpu_seconds) / span_seconds;
    if (span_seconds > 0 || !sampler->has_row)
        sample.cpu_seconds = sampler->last.cpu_seconds;
    sample.memory_bytes = sampler->peak_memory_bytes;
    sample.source = sources[sampler->cgroup.version];
    send_sample(sampler, &sample);
    sampler->first = sampler->last;
    sampler->peak_memory_bytes = -1;
    sampler->row_began_seconds = now_seconds;
    sampler->has_row = true;
}

/* False once the worker has ended. */
static bool take_reading(struct sampler *sampler, double now_seconds)
{
    struct proc_process now;
    if (!proc_read_process(sampler->proc, sampler->worker.pid, &now) ||
        now.start_ticks != sampler->worker.start_ticks)
        return false;
    struct usage usage =
        sampler->cgroup.version ? cgroup_read(&sampler->cgroup) : process_tree_read(&sampler->tree);
    if (usage.cpu_seconds >= 0) {
        bool restarted = sampler->last.cpu_seconds < 0 || usage.cpu_seconds < sampler->last.cpu_seconds;
        sampler->last = (struct cpu_mark){ now_seconds, usage.cpu_seconds };
        if (restarted)
            sampler->first = sampler->last;
    }
    sampler->peak_memory_bytes = LS_MAX(sampler->peak_memory_bytes, usage.memory_bytes);
    return !now.ended;
}

static void let_go(struct sampler *sampler, double now_seconds)
{
    /* Over a sliver of time, a rate is mostly noise. */
    bool long_enough = sampler->last.at_seconds - sampler->first.at_seconds >= shortest_row_seconds;
    if (sampler->peak_memory_bytes >= 0 && (long_enough || !sampler->has_row))
        add_row(sampler, now_seconds);
    cgroup_close(&sampler->cgroup);
    process_tree_close(&sampler->tree);
    sampler->worker.pid = 0;
}

static void search(struct sampler *sampler, double now_seconds)
{
    bool hidden;
    pid_t pid = proc_find_worker(sampler->proc, sampler->identity->run_uid, sampler->identity->rank, &hidden);
    if (sampler->search_began_seconds == 0)
        sampler->search_began_seconds = now_seconds;
    if (pid)
        sampler_follow(sampler, pid, now_seconds);
    /* The runtime's own process is hidden too, for a moment, as it starts a container. */
    if (pid || !hidden) {
        sampler->hidden_since_seconds = 0;
    } else if (sampler->hidden_since_seconds == 0) {
        sampler->hidden_since_seconds = now_seconds;
    } else if (now_seconds - sampler->hidden_since_seconds >= hidden_patience_seconds &&
               now_seconds - sampler->row_began_seconds >= row_seconds) {
        board_warn(
            sampler->board, "ResourcesUnreadable",
            "the worker's CPU and memory cannot be read: both containers need the same user and group");
        struct store_sample unknown = store_sample_unknown(clock_wall_us());
        send_sample(sampler, &unknown);
        sampler->row_began_seconds = now_seconds;
    }
}

int sampler_tick(struct sampler *sampler, double now_seconds)
{
    if (!sampler->worker.pid && sampler->identity)
        search(sampler, now_seconds);
    if (sampler->worker.pid && !take_reading(sampler, now_seconds))
        let_go(sampler, now_seconds);
    if (!sampler->worker.pid)
        return sampler->identity && now_seconds - sampler->search_began_seconds < eager_search_seconds
                   ? SEARCH_PAUSE_MS
                   : STEADY_PAUSE_MS;

    if (now_seconds - sampler->row_began_seconds >= row_seconds) {
        /* On a busy node, a row may hold one reading, made while the container was starting or ending. */
        bool lacks = sampler->peak_memory_bytes < 0 || sampler->last.at_seconds <= sampler->row_began_seconds;
        if (lacks && sampler->last_row_lacked)
            board_warn(sampler->board, "ResourcesUnreadable",
                       "a counter of the worker's CPU or memory is unreadable");
        sampler->last_row_lacked = lacks;
        add_row(sampler, now_seconds);
    }
    double age_ms = (now_seconds - sampler->found_seconds) * 1000;
    double row_due_ms = (sampler->row_began_seconds + row_seconds - now_seconds) * 1000 + 1;
    return (int)LS_MIN(LS_MIN(FIRST_PAUSE_MS + age_ms / 8, STEADY_PAUSE_MS), row_due_ms);
}

void sampler_finish(struct sampler *sampler, double now_seconds)
{
    if (sampler && sampler->worker.pid) {
        take_reading(sampler, now_seconds);
        let_go(sampler, now_seconds);
    }
    free(sampler);
}
