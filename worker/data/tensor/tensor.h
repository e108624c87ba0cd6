/* Tensors decoded from .npy, .npz, PNG and JPEG bytes. */
#pragma once

#include "base/error.h"
#include "worker/data/column_buffer.h"

enum { TENSOR_MOST_BYTES = 256 << 20 }; /* Of one tensor, both as it is stored and decoded. */

struct tensor_type {
    enum element element;
    enum meaning meaning;
    size_t axes, shape[FIELD_MOST_AXES];
    char stored[32]; /* For people, such as "npy <f4" or "png". */
};

/* The elements of many tensors, end to end. Starts as { 0 }. */
struct tensor_store {
    char *values, *characters;
    size_t count, value_bytes, value_room, character_bytes, character_room;
};

/* SIZE_MAX if it overflows. */
size_t tensor_count(const size_t *shape, size_t axes);

enum { TENSOR_SHAPE_SIZE = 24 * FIELD_MOST_AXES };
/* As in "(32, 16, 3)". Returns `out`. */
char *tensor_shape_text(char out[TENSOR_SHAPE_SIZE], const size_t *shape, size_t axes);
/* Refuses a tensor over the limit, before any memory is set aside for it. */
LS_MUST_USE ls_status tensor_check_size(const size_t *shape, size_t axes, size_t item_size,
                                        struct ls_error *err);

/* Appends `count` elements, for the caller to fill at *out. Of a string, it sets only the length, and puts
 * the characters after those of the strings before it. */
LS_MUST_USE ls_status tensor_store_add(struct tensor_store *store, enum element element, size_t count,
                                       void **out, struct ls_error *err);
/* Makes room for that many more characters. */
LS_MUST_USE ls_status tensor_store_reserve_text(struct tensor_store *store, size_t bytes,
                                                struct ls_error *err);
/* Points the column at the elements. They last until the store changes. */
void tensor_store_show(struct tensor_store *store, enum element element, struct column *column);
/* Keeps the room. */
void tensor_store_clear(struct tensor_store *store);
void tensor_store_free(struct tensor_store *store);

/* Whether the bytes begin as one of the four formats does. */
bool tensor_recognise(struct string bytes);

/* Appends the elements in row-major order. After a failure the store must be cleared. */
typedef ls_status tensor_decoder(struct string bytes, struct tensor_type *type, struct tensor_store *store,
                                 struct ls_error *err);
LS_MUST_USE tensor_decoder tensor_decode, tensor_decode_npy, tensor_decode_npz, tensor_decode_png,
    tensor_decode_jpeg;
bool tensor_is_npz(struct string bytes);
