/* What a trainer must get back in order to go on exactly: arrays that are laid out as the parameters are, and
 * a few numbers. The pieces say where this rank holds its part of each array. */
#pragma once

#include "base/json.h"

enum { STATE_MOST_PIECES = 160, STATE_MOST_OWN_ARRAYS = 3, STATE_NAME_SIZE = 24 };

struct state_piece {
    char name[STATE_NAME_SIZE]; /* Of the array. Its pieces come together, and in order. "" is the model
                                   itself. */
    size_t begin, count;        /* The range of the array that the piece covers. */
    /* If set, `values` is this rank's collective_slice of the range. If not, it is the whole range, which the
     * ranks of a node may share. */
    bool sliced;
    float *values;
};

/* The model comes first. Names and ranges never change during a run. */
struct trainer_state {
    struct state_piece pieces[STATE_MOST_PIECES];
    size_t count;

    /* What differs from rank to rank, as whole arrays. Each rank keeps its own beside the checkpoint, and
     * gets them back if the worker count is still the same. */
    float *own_arrays[STATE_MOST_OWN_ARRAYS];
    size_t own_count;
};

static inline void state_add(struct trainer_state *state, const char *name, size_t begin, size_t count,
                             bool sliced, float *values)
{
    struct state_piece *piece = &state->pieces[state->count++];
    *piece = (struct state_piece){ .begin = begin, .count = count, .sliced = sliced };
    piece->values = values;
    TEXT_COPY(piece->name, name);
}
