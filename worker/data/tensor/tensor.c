#include "worker/data/tensor/tensor.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "worker/data/tensor/npy.h"

size_t tensor_count(const size_t *shape, size_t axes)
{
    size_t count = 1;
    for (size_t i = 0; i < axes; i++)
        if (__builtin_mul_overflow(count, shape[i], &count))
            count = SIZE_MAX;
    return count;
}

char *tensor_shape_text(char out[TENSOR_SHAPE_SIZE], const size_t *shape, size_t axes)
{
    size_t at = (size_t)snprintf(out, TENSOR_SHAPE_SIZE, "(");
    for (size_t i = 0; i < axes; i++)
        at += (size_t)snprintf(out + at, TENSOR_SHAPE_SIZE - at, "%s%zu", i ? ", " : "", shape[i]);
    snprintf(out + at, TENSOR_SHAPE_SIZE - at, ")");
    return out;
}

ls_status tensor_check_size(const size_t *shape, size_t axes, size_t item_size, struct ls_error *err)
{
    char text[TENSOR_SHAPE_SIZE];
    if (tensor_count(shape, axes) <= TENSOR_MOST_BYTES / item_size)
        return LS_OK;
    return ls_fail(err, LS_INVALID, "a tensor of shape %s is over the limit of %d MiB",
                   tensor_shape_text(text, shape, axes), TENSOR_MOST_BYTES >> 20);
}

static ls_status grow(char **block, size_t *room, size_t need, struct ls_error *err)
{
    if (*block && need <= *room)
        return LS_OK;
    size_t size = need + need / 2 + 1;
    char *moved = realloc(*block, size);
    if (!moved)
        return ls_fail(err, LS_RETRY, "not enough memory for %zu MiB of tensors", need >> 20);
    *block = moved;
    *room = size;
    return LS_OK;
}

ls_status tensor_store_add(struct tensor_store *store, enum element element, size_t count, void **out,
                           struct ls_error *err)
{
    size_t size = element_size(element), bytes = count * size;
    if (count > 0) /* A caller learns only afterwards that a tensor has another type than those before it. */
        store->value_bytes += -store->value_bytes % size;
    ls_status rc = grow(&store->values, &store->value_room, store->value_bytes + bytes, err);
    if (rc != LS_OK)
        return rc;
    *out = store->values + store->value_bytes;
    store->value_bytes += bytes;
    store->count += count;
    return LS_OK;
}

ls_status tensor_store_reserve_text(struct tensor_store *store, size_t bytes, struct ls_error *err)
{
    return grow(&store->characters, &store->character_room, store->character_bytes + bytes, err);
}

void tensor_store_show(struct tensor_store *store, enum element element, struct column *column)
{
    static const struct string nothing;
    struct string *strings = (struct string *)store->values;
    for (size_t i = 0, at = 0; element == ELEMENT_STRING && i < store->count; at += strings[i++].length)
        strings[i].data = store->characters + at;
    column->values.strings = strings ? strings : &nothing;
}

void tensor_store_clear(struct tensor_store *store)
{
    store->count = store->value_bytes = store->character_bytes = 0;
}

void tensor_store_free(struct tensor_store *store)
{
    free(store->values);
    free(store->characters);
    *store = (struct tensor_store){ 0 };
}

static bool begins_with(struct string bytes, const char *magic)
{
    return bytes.length >= strlen(magic) && memcmp(bytes.data, magic, strlen(magic)) == 0;
}

static tensor_decoder *decoder_for(struct string bytes)
{
    if (begins_with(bytes, NPY_MAGIC))
        return tensor_decode_npy;
    if (begins_with(bytes, "\x89PNG\r\n\x1a\n"))
        return tensor_decode_png;
    if (begins_with(bytes, "\xff\xd8\xff"))
        return tensor_decode_jpeg;
    return tensor_is_npz(bytes) ? tensor_decode_npz : NULL;
}

bool tensor_recognise(struct string bytes)
{
    return decoder_for(bytes) != NULL;
}

ls_status tensor_decode(struct string bytes, struct tensor_type *type, struct tensor_store *store,
                        struct ls_error *err)
{
    tensor_decoder *decode = decoder_for(bytes);
    if (!decode)
        return ls_fail(err, LS_INVALID, "its %zu bytes are not .npy, .npz, PNG or JPEG", bytes.length);
    return decode(bytes, type, store, err);
}
