/* A graph's checkpoint: a folder in PyTorch-BigGraph's layout. Errors name the file. */
#pragma once

#include "worker/graph/schema.h"

/* One partition's vectors, or some of them. */
struct embeddings {
    size_t count;
    float *values;  /* [count, dimension] */
    float *squares; /* [count]: row-wise Adagrad's sums. May be NULL. */
};

/* What every file of a checkpoint says about itself. */
struct graph_stamp {
    const cJSON *config;
    int64_t epoch, epochs; /* The first counts from 0. */
};

/* The vectors do not pass through the HDF5 library, so any number of threads may do these at once. Reading
 * takes out->count rows from `first` on, of a file that must have `rows`; sums that it lacks are zero. */
LS_MUST_USE ls_status embeddings_read(const char *path, size_t rows, size_t dimension, size_t first,
                                      struct embeddings *out, struct ls_error *err);
LS_MUST_USE ls_status embeddings_write(const char *path, const struct embeddings *embeddings,
                                       size_t dimension, const struct graph_stamp *stamp, bool durable,
                                       struct ls_error *err);

/* Arrays of shared_count. `squares` may be NULL. */
LS_MUST_USE ls_status shared_read(const char *path, const struct graph_schema *schema, float *values,
                                  float *squares, struct ls_error *err);
LS_MUST_USE ls_status shared_write(const char *path, const struct graph_schema *schema, const float *values,
                                   const float *squares, const struct graph_stamp *stamp,
                                   struct ls_error *err);

/* The caller frees these. */
char *graph_embeddings_path(const char *folder, const char *type, size_t partition, int64_t version);
char *graph_shared_path(const char *folder, int64_t version);
/* Writes config.json and the version, once the other files are there. */
LS_MUST_USE ls_status graph_checkpoint_commit(const char *folder, const cJSON *config, int64_t version,
                                              struct ls_error *err);

/* A model whose vectors are in files: all that scoring needs. */
struct graph_model {
    const struct graph_schema *schema;
    const float *shared;
    char ***paths; /* [type][partition] */
};

struct graph_checkpoint {
    struct graph_model model;
    struct graph_schema schema; /* Its counts are the files'. */
    cJSON *config;
    int64_t version;
    float *shared, *squares;
};

bool graph_is_checkpoint(const char *path);
/* Free it after a failure too. */
LS_MUST_USE ls_status graph_checkpoint_open(struct graph_checkpoint *checkpoint, const char *folder,
                                            struct ls_error *err);
void graph_checkpoint_free(struct graph_checkpoint *checkpoint);
