/* What follows the end of the HDF5 files that Lockstep writes, where the library ignores it: each array's
 * place and checksum. Such a file is read without the library. A program that edits the file through the
 * library cuts the trailer off. Errors here do not name the file. */
#pragma once

#include <stdatomic.h>

#include "worker/graph/files/array.h"

/* A root attribute of such files. With it, bytes after the library's end can only be a damaged trailer. */
#define TRAILER_ATTRIBUTE "lockstep/trailer"

struct trailer_entry {
    uint64_t name; /* Its trailer_name. */
    struct array_form form;
    uint64_t offset, checksum;
};

struct trailer {
    struct trailer_entry *entries; /* Free it. NULL if the file has no trailer. */
    size_t count;
    uint64_t start, structure_checksum; /* The latter is of all bytes before `start` that are in no array. */
    size_t next;                        /* Where a search begins. */
    uint64_t checksum;                  /* Of the trailer as it was read, and so of the whole file. */
};

uint64_t trailer_name(const char *name);

/* Needs the entries, `count` and `start`. */
LS_MUST_USE ls_status trailer_write(int fd, const struct trailer *trailer, struct ls_error *err);
LS_MUST_USE ls_status trailer_read(int fd, uint64_t file_bytes, struct trailer *out, struct ls_error *err);
/* Quick when asked in the order of writing. */
struct array trailer_find(struct trailer *trailer, const char *name);
/* Reads every byte of the file. `ticks` may be NULL. */
LS_MUST_USE ls_status trailer_check(int fd, const struct trailer *trailer, atomic_llong *ticks,
                                    struct ls_error *err);
