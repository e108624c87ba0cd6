/* The attempt's folder of vectors, through which partitions pass from one worker to the next. Each version
 * of a file has a name of its own and one writer, and never changes. Any thread may make these calls.
 * Once the folder is removed they fail with LS_PEER. */
#pragma once

#include "worker/graph/train/initial_values.h"

struct partition_files {
    const struct graph_schema *schema;
    const struct initial_values *initial; /* Stands for version 0. */
    char *folder;
    const cJSON *config; /* These three are stamped on each file. */
    atomic_llong epoch;
    int64_t epochs;
    /* The files would not fit in the worker's memory, which their pages count against. */
    bool bypasses_cache;
    atomic_llong *ticks;
};

static inline struct graph_stamp partition_files_stamp(const struct partition_files *files)
{
    return (struct graph_stamp){ files->config, files->epoch, files->epochs };
}

/* The caller frees it. */
char *partition_files_path(const struct partition_files *files, size_t type, size_t partition,
                           int64_t version);

LS_MUST_USE ls_status partition_files_read(const struct partition_files *files, size_t type, size_t partition,
                                           int64_t version, struct embeddings *out, struct ls_error *err);
/* Removes the version before it. */
LS_MUST_USE ls_status partition_files_write(const struct partition_files *files, size_t type,
                                            size_t partition, int64_t version, const struct embeddings *table,
                                            struct ls_error *err);
