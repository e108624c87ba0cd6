/* IDX, the format of MNIST: two zeros, a type, a rank, the sizes, then the elements, all big-endian. */
#pragma once

#include "worker/data/column_buffer.h"
#include "worker/data/input.h"

struct idx_file {
    const char *path;
    struct field field; /* Its strings are constants. */
    uint8_t type;
    size_t rows, width, header_bytes, row_bytes;
    uint64_t stored_bytes;
    bool gzipped;
};

bool idx_recognise(const struct input *in);
/* Reads the header. The size of a plain file must agree with it. */
LS_MUST_USE ls_status idx_describe(struct input *in, struct idx_file *out, struct ls_error *err);
/* Opens the file again, at that row. Close *out also after a failure. */
LS_MUST_USE ls_status idx_open_at(const struct idx_file *file, size_t row, atomic_llong *ticks,
                                  struct input **out, struct ls_error *err);
/* Replaces the buffer's rows with the next `count`, of which `first` is the first. */
LS_MUST_USE ls_status idx_read(const struct idx_file *file, struct input *in, size_t first, size_t count,
                               struct column_buffer *out, struct ls_error *err);
