/* Writes an HDF5 file of arrays. The library only lays it out: the values go past it, so any number of
 * threads may write at once. The file appears whole or not at all, and equal input gives equal bytes. */
#pragma once

#include "worker/graph/files/array.h"

struct array_plan {
    const char *name;
    struct array_form form;     /* Of ARRAY_FLOAT32 or ARRAY_INT64. */
    const char *state_dict_key; /* An attribute. May be NULL. */
};

/* A text, or with NULL there, a number. */
struct root_attribute {
    const char *name, *text;
    int64_t number;
};

struct array_file_plan {
    const struct array_plan *arrays;
    const struct root_attribute *attributes; /* Besides format_version. */
    size_t array_count, attribute_count;
};

struct array_writer;

/* Errors name the file. */
LS_MUST_USE ls_status array_writer_open(const char *path, const struct array_file_plan *plan,
                                        struct array_writer **out, struct ls_error *err);
/* Appends to one of the arrays. The checksum is right even if the values change meanwhile. */
LS_MUST_USE ls_status array_writer_add(struct array_writer *writer, size_t array, const void *values,
                                       size_t count, struct ls_error *err);
/* Publishes the file if `rc` is LS_OK and every array is full, frees the writer, and returns the first
 * failure. */
LS_MUST_USE ls_status array_writer_finish(struct array_writer *writer, ls_status rc, bool durable,
                                          struct ls_error *err);

/* Held while this folder's code is within the library, or forks. */
void array_library_lock(void);
void array_library_unlock(void);
