/* A worker's training between two meetings: it asks rank 0 for stretches of buckets, has their partitions
 * and edges loaded, and keeps its threads supplied. The calling thread only directs. */
#pragma once

#include "worker/graph/train/coordinator.h"
#include "worker/graph/train/parameters.h"

enum { MOST_HELD_STRETCHES = 2 }; /* The one that it trains, and the one that it loads. */

struct held_stretch {
    struct stretch stretch;
    int64_t first_step;
    uint64_t queued, done; /* Batches that went to the threads, and that are through. */
    int lots;              /* That the threads have. */
};

/* The caller sets the first six, and zeroes the rest. */
struct stretch_runner {
    const struct job *job;
    struct graph_parameters *parameters;
    struct batcher *batcher;
    struct thread_pool *pool;
    struct wakeup *wakeup;
    struct coordinator *coordinator; /* On rank 0. With several workers, only the server calls it. */

    struct held_stretch held[MOST_HELD_STRETCHES];
    size_t held_count;
    bool holds[GRAPH_MOST_PARTITIONS];
    int64_t round;
    struct tally tally;       /* This rank's, in this round. */
    struct work_reply reply;  /* The latest. */
    double swap_wait_seconds; /* For which the threads had nothing to do but wait for partitions. */
};

/* Works for a few milliseconds, or until reply.order is ORDER_MEET, and books the time in `outcome`. With
 * `urgent` it asks for a meeting ahead of the horizon. */
LS_MUST_USE ls_status stretch_runner_advance(struct stretch_runner *runner, bool urgent,
                                             struct step_outcome *outcome, struct ls_error *err);
/* After a meeting. */
void stretch_runner_begin_round(struct stretch_runner *runner);

/* The server's handler on rank 0. Its context is the coordinator. */
server_handler stretch_answer_call;
