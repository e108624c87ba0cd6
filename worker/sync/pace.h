/* For strategies whose ranks do not move in step: which rows a rank takes next, and when all meet.
 *
 * A step's batch has one share for each rank. At a meeting at step S, every share of the steps before S has
 * been taken exactly once, and no later one has. */
#pragma once

#include "base/error.h"
#include "worker/sync/server/server.h"

struct turn {
    bool meets; /* There is nothing to take before the meeting at `step`. */
    int64_t step;
    int share;
};

struct pace {
    /* `horizon` is the latest step for the next meeting, and the same on all ranks. With `urgent` this rank
     * wants one soon. Each meeting is at a later step than the one before. */
    ls_status (*next)(struct pace *pace, int64_t horizon, bool urgent, struct turn *turn,
                      struct ls_error *err);
    void (*close)(struct pace *pace);
};

/* Each rank takes its own shares. They meet at every multiple of `period`, and within a period after every
 * `vote_every` steps, which bounds the wait of an urgent rank. */
struct pace *pace_periodic(int rank, int64_t first_step, int64_t period, int64_t vote_every);
/* Whether the latest turn of such a pace was the meeting at the horizon. */
bool pace_periodic_at_horizon(const struct pace *pace);

/* Rank 0 leases out work through the server, whose handler this sets: so close the server first. With
 * `any_share` a fast rank takes more shares than a slow one. Without, each takes its own, in order. */
struct pace *pace_leased(struct server *server, int rank, int ranks, int64_t first_step, bool any_share);
