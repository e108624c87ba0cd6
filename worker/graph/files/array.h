/* An HDF5 dataset whose place in its file is known, so that plain reads fetch it, from any thread and without
 * the library. Errors here do not name the file. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/error.h"

enum { ARRAY_MOST_AXES = 3 };
enum array_type { ARRAY_ABSENT, ARRAY_FLOAT32, ARRAY_FLOAT64, ARRAY_INT32, ARRAY_INT64, ARRAY_TYPE_COUNT };

struct array_form {
    uint32_t type, axes;
    uint64_t shape[ARRAY_MOST_AXES]; /* 0 past the last axis. */
};

struct array {
    struct array_form form;
    uint64_t offset;       /* Without chunks. */
    uint64_t chunk_values; /* 0 without chunks. */
    uint64_t *chunks;      /* Their offsets. */
    bool unpacked;         /* It was compressed, say, and `offset` is that of a copy in the scratch file. */
    bool has_checksum;
    uint64_t checksum;
};

size_t array_type_size(uint32_t type);
uint64_t array_count(const struct array_form *form);
static inline bool array_is_integral(const struct array_form *form)
{
    return form->type == ARRAY_INT32 || form->type == ARRAY_INT64;
}

enum { ARRAY_SHAPE_SIZE = 80 };
/* As "[3, 200]". Returns `out`. */
char *array_shape_text(char out[ARRAY_SHAPE_SIZE], const struct array_form *form);

/* Opens a regular file for reading. *bytes is its size. */
LS_MUST_USE ls_status array_file_open(const char *path, int *fd, uint64_t *bytes, struct ls_error *err);
LS_MUST_USE ls_status array_file_read(int fd, void *out, size_t length, uint64_t offset,
                                      struct ls_error *err);
LS_MUST_USE ls_status array_file_write(int fd, const void *data, size_t length, uint64_t offset,
                                       struct ls_error *err);

/* `first` and `count` are in values. Reading all of an array of floats checks its checksum, if it has one. */
LS_MUST_USE ls_status array_read_floats(int fd, const struct array *array, uint64_t first, size_t count,
                                        float *out, struct ls_error *err);
/* For an integral array. */
LS_MUST_USE ls_status array_read_integers(int fd, const struct array *array, uint64_t first, size_t count,
                                          int64_t *out, struct ls_error *err);

/* Gives an array of a known form its room in this process's nameless scratch file, which is *fd. */
LS_MUST_USE ls_status array_move_to_scratch(struct array *array, int *fd, struct ls_error *err);
void array_free(struct array *array); /* Accepts a zeroed one. */
