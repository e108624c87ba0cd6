#include "worker/graph/train/partition_files.h"

#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/files.h"

char *partition_files_path(const struct partition_files *files, size_t type, size_t partition,
                           int64_t version)
{
    return graph_embeddings_path(files->folder, files->schema->types[type].name, partition, version);
}

static void finish_with(const struct partition_files *files, char *path)
{
    int fd = files->bypasses_cache ? open(path, O_RDONLY | O_CLOEXEC) : -1;
    if (fd >= 0) {
        posix_fadvise(fd, 0, 0, POSIX_FADV_DONTNEED);
        close(fd);
    }
    atomic_fetch_add(files->ticks, 1);
    free(path);
}

/* A working file that is missing or damaged is no fault of the input: another attempt makes it anew. */
static ls_status blame(const struct partition_files *files, ls_status rc, struct ls_error *err)
{
    if (rc != LS_OK && !file_exists(files->folder))
        return ls_fail(err, LS_PEER, "%s is gone: rank 0 has left, or a later attempt has taken over",
                       files->folder);
    return rc == LS_INVALID ? LS_IO : rc;
}

ls_status partition_files_read(const struct partition_files *files, size_t type, size_t partition,
                               int64_t version, struct embeddings *out, struct ls_error *err)
{
    if (version == 0) {
        atomic_fetch_add(files->ticks, 1);
        return initial_values_fill(files->initial, type, partition, out, err);
    }
    char *path = partition_files_path(files, type, partition, version);
    ls_status rc = embeddings_read(path, out->count, files->schema->dimension, 0, out, err);
    finish_with(files, path);
    return blame(files, rc, err);
}

ls_status partition_files_write(const struct partition_files *files, size_t type, size_t partition,
                                int64_t version, const struct embeddings *table, struct ls_error *err)
{
    char *path = partition_files_path(files, type, partition, version);
    char *before = partition_files_path(files, type, partition, version - 1);
    /* Only pages that have reached the disk can be dropped. */
    bool durable = files->bypasses_cache;
    struct graph_stamp stamp = partition_files_stamp(files);
    ls_status rc = embeddings_write(path, table, files->schema->dimension, &stamp, durable, err);
    if (rc == LS_OK && version > 1)
        unlink(before);
    free(before);
    finish_with(files, path);
    return blame(files, rc, err);
}
