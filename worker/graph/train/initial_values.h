/* Where an attempt's parameters come from: a checkpoint, and the seed for whatever that lacks. */
#pragma once

#include "worker/graph/files/model.h"

/* The caller sets the first three. It must not be moved once it is open. */
struct initial_values {
    const struct graph_schema *schema;
    uint64_t seed;
    float scale;
    struct graph_checkpoint checkpoint; /* Zeroed without one. */
};

/* `folder` may be NULL. Close it after a failure too. */
LS_MUST_USE ls_status initial_values_open(struct initial_values *initial, const char *folder,
                                          struct ls_error *err);
void initial_values_close(struct initial_values *initial);

/* For a run's own checkpoint, which must have exactly the graph's entities and relations. */
LS_MUST_USE ls_status initial_values_check_same_graph(const struct initial_values *initial,
                                                      const char *folder, struct ls_error *err);

/* Any thread may call it. `out` has the partition's count. */
LS_MUST_USE ls_status initial_values_fill(const struct initial_values *initial, size_t type, size_t partition,
                                          struct embeddings *out, struct ls_error *err);
/* `squares` comes zeroed. */
void initial_values_fill_shared(const struct initial_values *initial, float *shared, float *squares);

/* About how many epochs trained the checkpoint if it has no Adagrad sums that we can read, or else 0. */
LS_MUST_USE ls_status initial_values_count_forgotten_epochs(const struct initial_values *initial,
                                                            double *epochs, struct ls_error *err);
