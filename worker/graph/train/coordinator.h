/* Rank 0's side of handing out buckets: the schedule, where each partition's newest version is, the gang's
 * progress, and when it meets. A round lasts from one meeting to the next. No I/O and no clock. */
#pragma once

#include "worker/graph/train/schedule.h"
#include "worker/graph/train/thread_pool.h"

enum { REPORT_MOST_RELEASES = 4 };

/* Its parts are carried out in this order. */
struct work_report {
    int64_t round, horizon;
    struct tally tally; /* This rank's, in this round. */
    int64_t ticks;      /* Rises with any other progress. */
    uint64_t done;      /* With `finishes`: the batches of its oldest stretch. */
    struct {
        uint64_t partition;
        int64_t version;
    } releases[REPORT_MOST_RELEASES];
    uint32_t release_count;
    uint8_t finishes, asks, urgent;
};

enum work_order {
    ORDER_GO_ON,
    ORDER_WIND_UP, /* Finish the stretches now, with what is done. */
    ORDER_MEET,
};

struct work_reply {
    uint32_t order, answer;  /* The second is the schedule's, if the rank has asked. */
    bool others_are_blocked; /* Then the rank should release what it can. */
    struct stretch stretch;
    int64_t first_step;
    int64_t versions[SIDE_COUNT]; /* Of the stretch's partitions. */
    struct tally tally;           /* The gang's, in this round. Exact once it is to meet. */
    int32_t awaited;              /* Of the others that hold work, the one longest without progress; or -1. */
    int64_t quiet_ms;             /* For how long that is. */
};

struct coordinator;

/* `schedule` must outlive it. Release it with free. */
struct coordinator *coordinator_new(struct schedule *schedule, const size_t grid[SIDE_COUNT], int ranks);
struct work_reply coordinator_answer(struct coordinator *coordinator, int rank,
                                     const struct work_report *report, int64_t now_ms);
