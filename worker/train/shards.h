/* A model that no rank holds whole. Use it only while the ranks are together. Arrays are laid out as the
 * parameters are: array 0 is the model, and the optimizer's state follows. */
#pragma once

#include "worker/model/network.h"

struct shards {
    size_t state_count;
    const char *const *state_names;
    /* Fetches any range of an array. One rank may call it alone, while the others wait at a barrier. */
    ls_status (*read)(struct shards *shards, size_t array, size_t begin, size_t count, float *out,
                      struct ls_error *err);
    /* Keeps what this rank owns of a range. All ranks are given every range, and then meet at a barrier. */
    void (*keep)(struct shards *shards, size_t array, size_t begin, size_t count, const float *values);
    /* Loads rows into a network, and fetches the parameters to run it with. Both last until the next call. */
    ls_status (*load)(struct shards *shards, const struct examples *examples, size_t first, size_t count,
                      struct network **network, const float **parameters, struct ls_error *err);
    size_t most_rows; /* For `load`. */
    /* This rank's part of model_penalty. */
    double (*penalty)(struct shards *shards);
};
