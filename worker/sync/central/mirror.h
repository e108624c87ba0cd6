/* Keeps a local array in step with a centre, which the server spreads over the ranks.
 *
 * An exchange pushes what this rank has done since the last one, and fetches the centre while the work goes
 * on. When the answer is there, the array becomes the answer plus what has been done to it meanwhile. Each
 * owner's part is exchanged on its own, and never twice at once: while an owner is slow, its part accrues.
 *
 * One thread makes the calls, and nothing may change the arrays during one. After a failure only mirror_free
 * is valid. */
#pragma once

#include "worker/sync/server/server.h"

enum { MIRROR_MOST_BLOCKS = 4, MIRROR_MOST_STATES = 2, MIRROR_MOST_SUMS = 2 };

struct mirror;

/* A range of the array, cut into rows of `width`. The last may be shorter. */
struct mirror_block {
    size_t begin, count, width;
    bool by_touch; /* Only the rows that mirror_touch names change, and only they are exchanged. */
    /* With 0, its changes are pushed. Otherwise its range of that many `sums` is pushed and zeroed, and its
     * changes are only a guess at what the centre will make of them. */
    size_t sum_count;
};

/* The rows of one push, at their owner. */
struct mirror_push {
    const struct mirror_block *block;
    int64_t clock;
    size_t count;

    size_t stride, state_count; /* The rest is for mirror_push_row. */
    const uint32_t *keys;
    float *const *records;
    const float *updates;
};

struct mirror_row {
    size_t begin, count; /* Its place in the array. */
    float *values, *states[MIRROR_MOST_STATES];
    const float *pushed[MIRROR_MOST_SUMS]; /* The change, or the sums. */
    float weight; /* With sums: that of all the steps, or touches, that went into them. */
};

struct mirror_row mirror_push_row(const struct mirror_push *push, size_t index);

/* All but the arrays is the same on every rank. */
struct mirror_config {
    struct collective *gang;
    float *local;
    float *sums[MIRROR_MOST_SUMS]; /* Laid out as `local` is. */
    struct mirror_block blocks[MIRROR_MOST_BLOCKS];
    size_t block_count;
    size_t state_count; /* Further arrays that only the centre has. */
    int64_t period;     /* Steps between exchanges, at the least. */
    /* Changes the centre, on any thread. */
    void (*apply)(void *context, const struct mirror_push *push);
    void *context;
};

/* Fills in a table for each block, which the caller opens a server with, best with any_backlog. */
LS_MUST_USE ls_status mirror_new(const struct mirror_config *config, struct server_table *tables,
                                 struct mirror **out, struct ls_error *err);
void mirror_free(struct mirror *mirror); /* Accepts NULL. Close the server first. */

/* All ranks call it together, with equal arrays: at first, and if they like after settling. The centre
 * becomes `local`, with `states`, which may be NULL for zeros. */
LS_MUST_USE ls_status mirror_start(struct mirror *mirror, struct server *server, size_t first_table,
                                   float *const *states, struct ls_error *err);

void mirror_touch(struct mirror *mirror, size_t block, size_t row, float weight);
/* After each step. Takes in the answers that have come, and begins the exchanges that are due. `clock` only
 * goes along with the pushes. */
LS_MUST_USE ls_status mirror_step(struct mirror *mirror, int64_t clock, float weight, struct ls_error *err);
/* Waits for the exchanges that are under way, and takes in their answers. */
LS_MUST_USE ls_status mirror_wait(struct mirror *mirror, struct ls_error *err);
/* All ranks call it together. Afterwards the centre has all that they did, and `local` equals it. */
LS_MUST_USE ls_status mirror_settle(struct mirror *mirror, struct ls_error *err);
/* All ranks call it together, after settling. One that does not want them gives NULL. */
LS_MUST_USE ls_status mirror_fetch_states(struct mirror *mirror, float *const *states, struct ls_error *err);

/* Over the steps since the last call: how many of this rank's steps ago the oldest answer in use was asked
 * for. */
struct mirror_staleness {
    double mean;
    int64_t most;
};
struct mirror_staleness mirror_take_staleness(struct mirror *mirror);
