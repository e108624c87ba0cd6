#include "base/files.h"

#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/memory.h"
#include "base/random.h"

enum { COPY_BYTES = 1 << 20 };

ls_status file_read(const char *path, size_t limit, struct text *out, struct ls_error *err)
{
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return ls_fail(err, LS_INVALID, "%s: %m", path);
    ls_status rc = LS_OK;
    text_add(out, "");
    for (size_t total = 0; rc == LS_OK;) {
        char block[16384];
        ssize_t count = read(fd, block, sizeof block);
        if (count == 0)
            break;
        if (count < 0) {
            if (errno != EINTR)
                rc = ls_fail(err, errno == EISDIR ? LS_INVALID : LS_IO, "%s: %m", path);
            continue;
        }
        total += (size_t)count;
        if (total > limit)
            rc = ls_fail(err, LS_INVALID, "%s: larger than the limit of %zu bytes", path, limit);
        else
            text_append(out, block, (size_t)count);
    }
    close(fd);
    return rc;
}

bool file_write_all(int fd, const void *data, size_t length)
{
    for (size_t written = 0; written < length;) {
        ssize_t count = write(fd, (const char *)data + written, length - written);
        if (count >= 0)
            written += (size_t)count;
        else if (errno != EINTR)
            return false;
    }
    return true;
}

static bool sync_path(const char *path)
{
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return false;
    bool synced = fsync(fd) == 0;
    return close(fd) == 0 && synced;
}

ls_status file_publish_draft(const char *draft, const char *path, struct ls_error *err)
{
    if (!sync_path(draft) || !file_rename(draft, path)) {
        ls_error_set(err, "write %s: %m", path);
        unlink(draft);
        return LS_IO;
    }
    char *parent = path_parent(path);
    sync_path(parent); /* Some shared file systems cannot sync a folder, and need not. */
    free(parent);
    return LS_OK;
}

ls_status file_publish(const char *path, const void *data, size_t length, mode_t mode, struct ls_error *err)
{
    char nonce[13];
    random_hex(nonce, sizeof nonce);
    char *draft = text_format("%s.%s.draft", path, nonce);
    int fd = open(draft, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, mode);
    ls_status rc = LS_OK;
    if (fd < 0 || !file_write_all(fd, data, length))
        rc = ls_fail(err, LS_IO, "write %s: %m", path);
    if (fd >= 0 && close(fd) != 0 && rc == LS_OK)
        rc = ls_fail(err, LS_IO, "write %s: %m", path);
    if (rc == LS_OK)
        rc = file_publish_draft(draft, path, err);
    else
        unlink(draft);
    free(draft);
    return rc;
}

static bool copy_all(int from, int to, atomic_llong *ticks)
{
    char *block = memory_new(COPY_BYTES, 1);
    ssize_t count;
    while ((count = read(from, block, COPY_BYTES)) > 0 && file_write_all(to, block, (size_t)count))
        if (ticks)
            atomic_fetch_add(ticks, 1);
    free(block);
    return count == 0;
}

ls_status file_copy(const char *source, const char *target, atomic_llong *ticks, struct ls_error *err)
{
    unlink(target); /* It may be a link to the source, which writing through it would ruin. */
    int from = open(source, O_RDONLY | O_CLOEXEC);
    int to = from < 0 ? -1 : open(target, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    bool copied = to >= 0 && copy_all(from, to, ticks) && fsync(to) == 0;
    copied &= to < 0 || close(to) == 0;
    ls_status rc = copied ? LS_OK : ls_fail(err, LS_IO, "copy %s to %s: %m", source, target);
    if (from >= 0)
        close(from);
    if (!copied)
        unlink(target);
    return rc;
}

ls_status file_link(const char *source, const char *target, atomic_llong *ticks, struct ls_error *err)
{
    return linkat(AT_FDCWD, source, AT_FDCWD, target, AT_SYMLINK_FOLLOW) == 0
               ? LS_OK
               : file_copy(source, target, ticks, err);
}

bool file_exists(const char *path)
{
    return access(path, F_OK) == 0;
}

bool file_rename(const char *source, const char *target)
{
    return rename(source, target) == 0 || (errno == ENOENT && file_exists(target));
}

ls_status folder_make(const char *path, mode_t mode, struct ls_error *err)
{
    if (mkdir(path, mode) == 0 || errno == EEXIST)
        return LS_OK;
    if (errno == ENOENT && *path) {
        char *parent = path_parent(path);
        ls_status rc = strcmp(parent, path) == 0 ? LS_OK : folder_make(parent, mode, err);
        free(parent);
        if (rc != LS_OK || mkdir(path, mode) == 0 || errno == EEXIST)
            return rc;
    }
    return ls_fail(err, LS_IO, "make the folder %s: %m", path);
}

static int is_real_failure(const char *path, int code)
{
    (void)path;
    return code != ENOENT && code != ENOTDIR;
}

ls_status folder_find(const char *folder, const char *pattern, glob_t *found, struct ls_error *err)
{
    struct text whole = { 0 };
    for (const char *at = folder; *at; at++)
        text_printf(&whole, "%s%c", strchr("*?[]{},\\", *at) ? "\\" : "", *at);
    text_printf(&whole, "/%s", pattern);
    *found = (glob_t){ 0 };
    int result = glob(whole.data, GLOB_BRACE, is_real_failure, found);
    text_free(&whole);
    return result == 0 || result == GLOB_NOMATCH ? LS_OK : ls_fail(err, LS_IO, "list %s: %m", folder);
}

static int remove_entry(const char *path, const struct stat *info, int kind, struct FTW *place)
{
    (void)info, (void)kind, (void)place;
    return remove(path) == 0 || errno == ENOENT ? 0 : -1;
}

ls_status folder_remove(const char *path, struct ls_error *err)
{
    if (nftw(path, remove_entry, 16, FTW_DEPTH | FTW_PHYS) != 0 && errno != ENOENT)
        return ls_fail(err, LS_IO, "remove %s: %m", path);
    return LS_OK;
}

ls_status folder_withdraw(const char *path, struct ls_error *err)
{
    char *aside = text_format("%s.old", path);
    ls_status rc = folder_remove(aside, err); /* Of a caller that was killed at it. */
    if (rc == LS_OK)
        rc = folder_remove(rename(path, aside) == 0 ? aside : path, err);
    free(aside);
    return rc;
}

ls_status folder_place(const char *from, const char *pattern, const char *to, file_placer *place,
                       atomic_llong *ticks, struct ls_error *err)
{
    glob_t found;
    ls_status rc = folder_find(from, pattern, &found, err);
    if (rc == LS_OK)
        rc = folder_make(to, 0775, err);
    for (size_t i = 0; rc == LS_OK && i < found.gl_pathc; i++) {
        char *target = path_resolve(to, strrchr(found.gl_pathv[i], '/') + 1);
        rc = place(found.gl_pathv[i], target, ticks, err);
        free(target);
    }
    globfree(&found);
    return rc;
}

char *path_resolve(const char *folder, const char *path)
{
    if (path[0] == '/')
        return memory_string(path);
    return text_format("%s%s%s", folder, text_ends_with(folder, "/") ? "" : "/", path);
}

char *path_parent(const char *path)
{
    size_t length = strlen(path);
    while (length > 1 && path[length - 1] == '/')
        length--;
    while (length > 0 && path[length - 1] != '/')
        length--;
    if (length == 0)
        return memory_string(".");
    return text_format("%.*s", (int)LS_MAX(length - 1, 1), path);
}
