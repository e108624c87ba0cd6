#include "worker/graph/train/partition_files.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/files.h"
#include "base/log.h"
#include "base/memory.h"

enum { COPY_BYTES = 1 << 20 };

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

/* The rename keeps peers from adding files meanwhile. */
void partition_files_remove(const struct partition_files *files)
{
    struct ls_error err;
    char *aside = text_format("%s.old", files->folder);
    if (folder_remove(rename(files->folder, aside) == 0 ? aside : files->folder, &err) != LS_OK)
        log_warning("%s", err.text);
    free(aside);
}

static bool copy_all(int from, int to, atomic_llong *ticks)
{
    char *buffer = memory_new(COPY_BYTES, 1);
    ssize_t length;
    while ((length = read(from, buffer, COPY_BYTES)) > 0 && file_write_all(to, buffer, (size_t)length))
        if (ticks)
            atomic_fetch_add(ticks, 1);
    free(buffer);
    return length == 0;
}

ls_status partition_files_copy(const char *source, const char *target, atomic_llong *ticks,
                               struct ls_error *err)
{
    int from = open(source, O_RDONLY | O_CLOEXEC);
    int to = from < 0 ? -1 : open(target, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    bool copied = to >= 0 && copy_all(from, to, ticks);
    copied &= to < 0 || close(to) == 0;
    ls_status rc = copied ? LS_OK : ls_fail(err, LS_IO, "copy %s to %s: %m", source, target);
    if (from >= 0)
        close(from);
    return rc;
}

ls_status partition_files_link(const char *source, const char *target, atomic_llong *ticks,
                               struct ls_error *err)
{
    if (linkat(AT_FDCWD, source, AT_FDCWD, target, AT_SYMLINK_FOLLOW) == 0)
        return LS_OK;
    unlink(
        target); /* NFS may have made the link nonetheless, and writing through it would ruin the source. */
    return partition_files_copy(source, target, ticks, err);
}
