/* Appends groups of entries to one rank's spool. Every segment starts with the recent keys, so that they
 * outlive the entries that brought them. One thread uses it, and any call may block for as long as the volume
 * does. */
#pragma once

#include "agent/spool/segment.h"

enum { SPOOL_DEFAULT_LIMIT_BYTES = 256 << 20, SPOOL_LEAST_LIMIT_BYTES = 16 << 10 };

/* Where writing stands. Segments with earlier names are complete. */
struct spool_mark {
    char name[SEGMENT_NAME_SIZE];
    int64_t length;
};

/* Each may fill more of the spool than the one before. */
enum spool_priority { SPOOL_BULK, SPOOL_RECORDS, SPOOL_NOTICES };

enum spool_verdict {
    SPOOL_ADDED,    /* Or its key is in the group already, whose fate it shares. */
    SPOOL_REPEATED, /* Its key is safe in the spool. */
    SPOOL_FULL,
    SPOOL_TOO_LARGE, /* It would not fit even after everything else is delivered. */
};

struct spool_writer;

/* Touches no file. */
struct spool_writer *spool_writer_new(const char *folder, int64_t limit_bytes);
void spool_writer_free(struct spool_writer *writer); /* Accepts NULL. */

/* Learns the keys that an earlier agent left. Must succeed once before anything is added; repeats are free.
 */
LS_MUST_USE ls_status spool_writer_recover(struct spool_writer *writer, struct ls_error *err);

/* Adds `count` items to the group. `key` may be 0. */
enum spool_verdict spool_writer_add(struct spool_writer *writer, const struct text *items, size_t count,
                                    uint64_t key, enum spool_priority priority);
/* Writes the group, and with `sync` waits until it is safe. After LS_IO none of it is in the spool and its
 * keys are forgotten. After LS_RETRY some may be, and the only thing to do is to commit again. */
LS_MUST_USE ls_status spool_writer_commit(struct spool_writer *writer, bool sync, struct ls_error *err);

struct spool_mark spool_writer_mark(const struct spool_writer *writer);
/* At least what the spool holds: removals are noticed late. */
int64_t spool_writer_bytes(const struct spool_writer *writer);
