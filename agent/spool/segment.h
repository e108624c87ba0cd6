/* A spool is a folder of segments, named NUMBER-STREAM.spool so that they sort by age. Each agent process has
 * a stream of its own, and appends only to segments that it made, so no file has two writers.
 *
 * Whoever is going to remove a segment first seals it, by taking away its write permission, and then reads it
 * to its end. A writer looks for that seal after each append, and if it is there writes the same entries, at
 * the same positions, into a new segment. So nothing that was acknowledged is removed unread, without a lock.
 */
#pragma once

#include <sys/stat.h>

#include "agent/spool/format.h"
#include "base/files.h"

enum { SEGMENT_STREAM_SIZE = 33, SEGMENT_NAME_SIZE = 64 };

void segment_name(char name[SEGMENT_NAME_SIZE], int64_t number, const char *stream);
/* The last part of `path`. */
const char *segment_name_of(const char *path);
/* Paths, oldest first. Call globfree also after a failure. */
LS_MUST_USE ls_status segment_list(const char *folder, glob_t *found, struct ls_error *err);
/* The bytes of all segments that can be found. */
int64_t segment_total_bytes(const char *folder);

void segment_seal(const char *path);
bool segment_is_sealed(const struct stat *info);

struct segment_reader {
    const char *path; /* Borrowed. */
    char stream[SEGMENT_STREAM_SIZE];
    uint64_t seed;
    int fd; /* Negative if the file is gone, which reads as empty. */
    int64_t offset, size;
    int64_t damaged_bytes; /* Skipped so far. A last entry that was cut short does not count. */
    struct text window;
    int64_t window_offset;
};

/* Reads from `offset`, which is 0 or an earlier reader's, up to `limit`. LS_INVALID for a newer format. Close
 * it also after a failure. */
LS_MUST_USE ls_status segment_open(struct segment_reader *reader, const char *path, int64_t offset,
                                   int64_t limit, struct ls_error *err);
/* The next intact entry, valid until the next call. Its payload is NULL at the end. */
LS_MUST_USE ls_status segment_next(struct segment_reader *reader, struct spool_entry *entry,
                                   struct ls_error *err);
void segment_close(struct segment_reader *reader);
