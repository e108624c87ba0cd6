/* A graph's checkpoint: a folder in PyTorch-BigGraph's layout. Errors name the file. */
#pragma once

#include <stdatomic.h>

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
 * takes out->count rows from `first` on, of a file that must have `rows`; sums that it lacks are zero.
 * Reading all rows checks their checksum. A file is written under another name and then renamed. */
LS_MUST_USE ls_status embeddings_read(const char *path, size_t rows, size_t dimension, size_t first,
                                      struct embeddings *out, struct ls_error *err);
LS_MUST_USE ls_status embeddings_write(const char *path, const struct embeddings *embeddings,
                                       size_t dimension, const struct graph_stamp *stamp, bool durable,
                                       struct ls_error *err);

LS_MUST_USE ls_status embeddings_count(const char *path, size_t dimension, uint32_t *rows,
                                       struct ls_error *err);

enum { OPERATOR_MOST_PARTS = 2 };
struct operator_part {
    const char *name;
    size_t first, size; /* Among the operator's parameters. */
    bool is_matrix;
};
/* An operator's parameters as the model file names them. Returns how many there are. */
size_t graph_operator_parts(enum graph_operator op, size_t dimension, bool dynamic,
                            struct operator_part parts[OPERATOR_MOST_PARTS]);

/* Sets relation_ids, if the relations are dynamic and have parameters. */
LS_MUST_USE ls_status shared_count_relations(const char *path, struct graph_schema *schema,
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
/* It points into itself, and must not be moved. Free it after a failure too. Dynamic relations without
 * parameters have no relation_ids until the entities are found. */
LS_MUST_USE ls_status graph_checkpoint_open(struct graph_checkpoint *checkpoint, const char *folder,
                                            struct ls_error *err);
void graph_checkpoint_free(struct graph_checkpoint *checkpoint);

/* The entity folder that is `given`, or with NULL the one in the checkpoint's `folder`, in its config, or
 * beside it. Its counts must be the checkpoint's. The caller frees *out. */
LS_MUST_USE ls_status graph_checkpoint_find_entities(struct graph_checkpoint *checkpoint, const char *folder,
                                                     const char *given, char **out, struct ls_error *err);

struct file_identity {
    uint64_t bytes, checksum; /* The latter stands for all bytes. */
    bool has_checksum;        /* Lockstep wrote it. */
};
/* Reads only the end of the file. */
LS_MUST_USE ls_status graph_file_identify(const char *path, struct file_identity *out, struct ls_error *err);

/* Reads every byte of a file of vectors, parameters or edges, or of a checkpoint's files. LS_INVALID if one
 * is missing or fails its checksums. Unless they must be `ours`, files without checksums pass. `ticks` may be
 * NULL. */
LS_MUST_USE ls_status graph_file_check(const char *path, bool ours, atomic_llong *ticks,
                                       struct ls_error *err);
LS_MUST_USE ls_status graph_checkpoint_check(const char *folder, bool ours, atomic_llong *ticks,
                                             struct ls_error *err);
