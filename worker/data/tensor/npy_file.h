/* Runs of rows from a .npy file, plain or gzipped. The first axis is the rows. */
#pragma once

#include "worker/data/input.h"
#include "worker/data/tensor/npy.h"

struct npy_file {
    const char *path; /* Borrowed. */
    struct npy_header header;
    size_t rows, row_items, row_bytes;
    uint64_t stored_bytes;
    bool gzipped;
};

/* `in` is at its start. */
LS_MUST_USE ls_status npy_file_describe(const struct input *in, struct npy_file *out, struct ls_error *err);

/* Starts as { .file, .ticks }. */
struct npy_stream {
    const struct npy_file *file;
    atomic_llong *ticks;
    struct input *in;
    size_t position; /* In a gzipped file's inflated bytes. */
    char *rows;      /* Those of the last read, in row-major order. */
    char *strips;    /* For Fortran order: the same as they are stored. */
    char *whole;     /* For Fortran order in a gzipped file, which cannot be read in strips. */
    size_t row_room;
};

/* Reads must go forward. */
LS_MUST_USE ls_status npy_stream_read(struct npy_stream *stream, size_t first, size_t count,
                                      struct ls_error *err);
void npy_stream_close(struct npy_stream *stream);
