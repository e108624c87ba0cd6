/* Finds the arrays of a graph's HDF5 file: by its trailer, or for another program's file by asking the
 * library, in a child process, since a damaged file can crash or hang it. Errors do not name the file. */
#pragma once

#include "worker/data/hdf5/sandbox.h"
#include "worker/graph/files/array.h"

/* Starts zeroed, and serves any number of files, until the first failure. Stop it soon: its child keeps this
 * process's memory as it was. */
struct locator {
    bool started;
    struct sandbox sandbox;
    int socket;
};

struct located_file {
    const char *path;
    int fd; /* With `bytes`, from array_file_open. */
    uint64_t bytes;
};

/* Checks the format_version. out[count] starts zeroed, and is freed by the caller after a failure too. Those
 * that the file lacks stay ARRAY_ABSENT. */
LS_MUST_USE ls_status locator_find(struct locator *locator, const struct located_file *file,
                                   const char *const *names, size_t count, struct array *out,
                                   struct ls_error *err);
void locator_stop(struct locator *locator);

/* The child's side. Each request is a message of the path and the names, which end in NUL. Each name is
 * answered by a struct locator_answer, and then by its chunks' offsets, or if it is `unpacked`, by its
 * values in slabs. */
struct locator_answer {
    struct array_form form;
    uint64_t offset, chunk_values, unpacked; /* As in struct array, but any bits are valid. */
};
enum { LOCATOR_MOST_CHUNKS = 4096, LOCATOR_SLAB_BYTES = 4 << 20 };
sandbox_job locator_run_job;
