/* Files, folders and paths. Errors name the path. */
#pragma once

#include <glob.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <sys/types.h>

#include "base/error.h"
#include "base/text.h"

/* Appends the whole file, or pipe, to `out`. LS_INVALID if it cannot be opened or exceeds `limit` bytes. */
LS_MUST_USE ls_status file_read(const char *path, size_t limit, struct text *out, struct ls_error *err);

/* Writes all of `data`, through interruptions. On false, errno says why. */
LS_MUST_USE bool file_write_all(int fd, const void *data, size_t length);

/* Replaces `path` so that a reader, also after a crash, sees the old content or the new and nothing between.
 */
LS_MUST_USE ls_status file_publish(const char *path, const void *data, size_t length, mode_t mode,
                                   struct ls_error *err);

/* The same for a closed file that something else wrote beside `path`. On failure `draft` is removed. */
LS_MUST_USE ls_status file_publish_draft(const char *draft, const char *path, struct ls_error *err);

/* Each replaces `target`, and leaves none after a failure. A copy is durable, and raises `ticks`, which may
 * be NULL. The second makes a hard link where the volume allows it, and otherwise a copy. */
typedef ls_status file_placer(const char *source, const char *target, atomic_llong *ticks,
                              struct ls_error *err);
LS_MUST_USE file_placer file_copy, file_link;

bool file_exists(const char *path);
/* Sets errno on false. NFS may say ENOENT of a rename that worked, and that counts as done. */
bool file_rename(const char *source, const char *target);

/* Makes `path` and any missing parents. */
LS_MUST_USE ls_status folder_make(const char *path, mode_t mode, struct ls_error *err);
/* The paths under `folder`, taken literally, that match `pattern`, braces included. None is fine, as is a
 * missing folder. Call globfree also after a failure. */
LS_MUST_USE ls_status folder_find(const char *folder, const char *pattern, glob_t *found,
                                  struct ls_error *err);
/* Removes a file or a whole tree without following links. A missing path is fine. */
LS_MUST_USE ls_status folder_remove(const char *path, struct ls_error *err);
/* The same for a folder that others may still add files to: it is first renamed to PATH.old. */
LS_MUST_USE ls_status folder_withdraw(const char *path, struct ls_error *err);
/* Makes the folder `to`, and places in it the files of `from` that match `pattern`. */
LS_MUST_USE ls_status folder_place(const char *from, const char *pattern, const char *to, file_placer *place,
                                   atomic_llong *ticks, struct ls_error *err);

/* `path` itself if it is absolute, else `path` under `folder`. The caller frees these results. */
char *path_resolve(const char *folder, const char *path);
char *path_parent(const char *path);
