/* NumPy's .npy format, versions 1 to 3. The header is parsed, never evaluated, and nothing is unpickled. */
#pragma once

#include "worker/data/tensor/tensor.h"

#define NPY_MAGIC "\x93NUMPY"

struct npy_header {
    struct tensor_type type;
    char kind; /* NumPy's letter: b, i, u, f, S or U. */
    bool big_endian, fortran_order;
    size_t item_size;
    size_t data_offset, data_bytes;
};

/* `bytes` must hold the whole header, but need not hold the data. */
LS_MUST_USE ls_status npy_parse_header(struct string bytes, struct npy_header *out, struct ls_error *err);
LS_MUST_USE ls_status npy_check_length(const struct npy_header *header, uint64_t length,
                                       struct ls_error *err);
/* Checks the size of a tensor of the axes from `first_axis` on. */
LS_MUST_USE ls_status npy_check_size(const struct npy_header *header, size_t first_axis,
                                     struct ls_error *err);
/* The type of that tensor. Bytes with two axes or more are pixels. */
struct tensor_type npy_type_from(const struct npy_header *header, size_t first_axis);

/* Appends `count` items, which lie `stride` items apart. */
LS_MUST_USE ls_status npy_convert(const struct npy_header *header, const char *items, size_t count,
                                  size_t stride, struct tensor_store *store, struct ls_error *err);
/* Copies an array in Fortran order to `target` in row-major order. */
void npy_transpose(char *target, const char *source, const size_t *shape, size_t axes, size_t item_size);
