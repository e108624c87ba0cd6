#include "collective/roster.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/files.h"
#include "base/memory.h"
#include "base/text.h"

static const char *const prefixes[] = {
    [FILE_PRESENT] = "rank-",  [FILE_LEFT] = "left-",   [FILE_OUTBOX] = "outbox-", [FILE_PROBE] = "probe-",
    [FILE_MEMORY] = "memory-", [FILE_DRAFT] = "draft-", [FILE_SOCKET] = "socket-", [FILE_PORT] = "port-",
};

char *roster_path(const char *folder, enum roster_file kind, int rank)
{
    return text_format("%s/%s%d", folder, prefixes[kind], rank);
}

int roster_open(const char *folder, enum roster_file kind, int rank, int flags)
{
    char path[PATH_MAX]; /* On the stack, since links reopen files in the middle of a step. */
    if (snprintf(path, sizeof path, "%s/%s%d", folder, prefixes[kind], rank) >= (int)sizeof path) {
        errno = ENAMETOOLONG;
        return -1;
    }
    return open(path, flags | O_CLOEXEC | O_NOFOLLOW, 0660);
}

int roster_create(const char *folder, enum roster_file kind, int rank, int flags)
{
    return roster_open(folder, kind, rank, flags | O_RDWR | O_CREAT | O_EXCL);
}

bool roster_rename(const char *folder, enum roster_file from, enum roster_file to, int rank)
{
    char *source = roster_path(folder, from, rank), *target = roster_path(folder, to, rank);
    bool done = file_rename(source, target);
    free(source);
    free(target);
    return done;
}

void roster_remove(const char *folder, enum roster_file kind, int rank)
{
    char *path = roster_path(folder, kind, rank);
    unlink(path);
    free(path);
}

/* Sets this process's identity beside that of the nearest folder that exists: the usual cause on a volume. */
static ls_status explain_refusal(const char *folder, struct ls_error *err)
{
    char *nearest = memory_string(folder);
    struct stat about = { 0 };
    while (stat(nearest, &about) != 0) {
        char *parent = path_parent(nearest);
        bool top = text_equal(parent, nearest);
        free(nearest);
        nearest = parent;
        if (top)
            break;
    }
    struct ls_error cause = *err;
    ls_error_set(err, "%s; this process has uid %u and gid %u, and %s has uid %u, gid %u and mode %04o",
                 cause.text, geteuid(), getegid(), nearest, about.st_uid, about.st_gid,
                 about.st_mode & 07777);
    free(nearest);
    return LS_IO;
}

ls_status roster_join(const char *folder, int rank, struct ls_error *err)
{
    if (folder_make(folder, 0775, err) != LS_OK)
        return explain_refusal(folder, err);
    char *left = roster_path(folder, FILE_LEFT, rank);
    bool has_left = file_exists(left);
    free(left);
    int fd = has_left ? -1 : roster_create(folder, FILE_PRESENT, rank, 0);
    if (fd >= 0) {
        close(fd);
        return LS_OK;
    }
    if (has_left || errno == EEXIST)
        return ls_fail(
            err, LS_PEER,
            "%s already has files of rank %d: a rank that was started again cannot rejoin its peers", folder,
            rank);
    ls_error_set(err, "write in %s: %m", folder);
    return explain_refusal(folder, err);
}

static bool is_kind(const char *name, enum roster_file kind)
{
    int64_t rank;
    return text_starts_with(name, prefixes[kind]) &&
           text_to_integer(name + strlen(prefixes[kind]), 0, INT_MAX, &rank);
}

static bool anyone_present(DIR *listing)
{
    for (struct dirent *entry; (entry = readdir(listing));)
        if (is_kind(entry->d_name, FILE_PRESENT))
            return true;
    return false;
}

void roster_leave(const char *folder, int rank)
{
    if (!roster_rename(folder, FILE_PRESENT, FILE_LEFT, rank))
        roster_remove(folder, FILE_PRESENT, rank); /* A full disk may refuse the new name. */

    DIR *listing = opendir(folder);
    if (!listing)
        return;
    bool last = !anyone_present(listing);
    rewinddir(listing);
    for (struct dirent *entry; last && (entry = readdir(listing));)
        for (enum roster_file kind = FILE_LEFT; kind < LS_COUNT(prefixes); kind++)
            if (is_kind(entry->d_name, kind))
                unlinkat(dirfd(listing), entry->d_name, 0);
    closedir(listing);
    if (last)
        rmdir(folder);
}
