/* A whole copy of a trainer's state on each node. Training pauses only to fill it, and it is written out
 * meanwhile. */
#pragma once

#include "worker/checkpoint/checkpoint.h"
#include "worker/train/trainer.h"

struct state_copy {
    const struct job *job;
    struct trainer *trainer;
    float *parameters;
    struct checkpoint_array arrays[STATE_MOST_PIECES]; /* The rest of the state. */
    size_t array_count;

    /* For each piece: */
    float *places[STATE_MOST_PIECES];
    struct collective_buffer *gathers[STATE_MOST_PIECES]; /* NULL unless it is sliced. */
};

/* All ranks make these calls together. The memory is the collective's. A small copy gets it only when it
 * is first used, so short runs never do; a large one at once, so that neither a long pause nor a lack of
 * memory comes later. */
LS_MUST_USE ls_status state_copy_init(struct state_copy *copy, const struct job *job, struct trainer *trainer,
                                      struct ls_error *err);
LS_MUST_USE ls_status state_copy_make_room(struct state_copy *copy, struct ls_error *err);
/* A rank calls this only when it has finished reading the last one. */
LS_MUST_USE ls_status state_copy_take(struct state_copy *copy, struct ls_error *err);
/* Gives the trainer what each node's first rank has put into the copy. */
LS_MUST_USE ls_status state_copy_give_back(struct state_copy *copy, struct ls_error *err);
