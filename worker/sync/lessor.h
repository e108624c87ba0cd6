/* Rank 0's side of leasing: who gets which turns, and where the next meeting is. No I/O and no clock.
 *
 * Where any rank may take any share, a turn's number is step * ranks + share. Otherwise it is the step. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct lease_request {
    int64_t since; /* The step of the last meeting. A later one than before begins a new round. */
    int64_t horizon;
    int64_t held, wanted; /* Turns that the rank has not begun, and how many it would like to have in all. */
    double speed;         /* In turns a second, or 0 if it does not know yet. */
    int32_t urgent;
};

struct lease {
    int64_t begin, end;
    int64_t meeting; /* Its step if this is the rank's last lease before it, or else 0. */
    int32_t slowest; /* Whom a rank that is left with nothing waits for. */
};

struct lessor;

/* Release it with free. */
struct lessor *lessor_new(int ranks, bool any_share);
struct lease lessor_grant(struct lessor *lessor, int rank, const struct lease_request *request,
                          double now_seconds);
