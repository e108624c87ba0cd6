#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "worker/data/tensor/npy.h"

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "little-endian items are copied as they are");

static inline uint64_t load(const char *item, size_t size, bool big_endian)
{
    uint64_t bits = 0;
    if (size == 8) /* Sizes that the compiler knows become single loads. */
        memcpy(&bits, item, 8);
    else if (size == 4)
        memcpy(&bits, item, 4);
    else if (size == 2)
        memcpy(&bits, item, 2);
    else
        bits = (uint8_t)*item;
    return big_endian ? __builtin_bswap64(bits) >> (64 - 8 * size) : bits;
}

static float widen_half(uint64_t bits)
{
    uint32_t exponent = bits >> 10 & 0x1f, fraction = bits & 0x3ff;
    uint32_t wide = (exponent == 0x1f ? 0xff : exponent + 112) << 23 | fraction << 13;
    float magnitude = (float)fraction * 0x1p-24F;
    if (exponent)
        memcpy(&magnitude, &wide, sizeof magnitude);
    return bits >> 15 ? -magnitude : magnitude;
}

static void convert_floats(const struct npy_header *h, const char *item, size_t count, size_t step, void *out)
{
    for (size_t i = 0; i < count; i++, item += step) {
        if (h->item_size > 8) {
            long double value;
            memcpy(&value, item, sizeof value);
            ((double *)out)[i] = (double)value;
            continue;
        }
        uint64_t bits = load(item, h->item_size, h->big_endian);
        if (h->item_size == 2)
            ((float *)out)[i] = widen_half(bits);
        else if (h->item_size == 4)
            memcpy((float *)out + i, &bits, sizeof(float));
        else
            memcpy((double *)out + i, &bits, sizeof(double));
    }
}

static void convert_integers(const struct npy_header *h, const char *item, size_t count, size_t step,
                             void *out)
{
    uint64_t sign = h->kind == 'i' ? UINT64_C(1) << (8 * h->item_size - 1) : 0;
    for (size_t i = 0; i < count; i++, item += step) {
        uint64_t bits = load(item, h->item_size, h->big_endian);
        if (h->type.element == ELEMENT_BYTE)
            ((uint8_t *)out)[i] = h->kind == 'b' ? bits != 0 : (uint8_t)bits;
        else
            ((uint64_t *)out)[i] = (bits ^ sign) - sign;
    }
}

static size_t encode_utf8(char *out, uint64_t code)
{
    static const uint8_t leads[] = { 0, 0, 0xc0, 0xe0, 0xf0 };
    if (code > 0x10ffff || (code >= 0xd800 && code < 0xe000))
        code = 0xfffd;
    size_t length = code < 0x80 ? 1 : code < 0x800 ? 2 : code < 0x10000 ? 3 : 4;
    for (size_t i = length; i-- > 1; code >>= 6)
        out[i] = (char)(0x80 | (code & 0x3f));
    out[0] = (char)(leads[length] | code);
    return length;
}

static void convert_strings(const struct npy_header *h, const char *item, size_t count, size_t step,
                            struct string *out, struct tensor_store *store)
{
    for (size_t i = 0; i < count; i++, item += step) {
        char *text = store->characters + store->character_bytes;
        size_t length = h->kind == 'S' ? h->item_size : 0;
        memcpy(text, item, length);
        for (size_t at = 0; h->kind == 'U' && at < h->item_size; at += 4)
            length += encode_utf8(text + length, load(item + at, 4, h->big_endian));
        while (length > 0 && text[length - 1] == '\0') /* NumPy pads with NUL. */
            length--;
        out[i].length = length;
        store->character_bytes += length;
    }
}

ls_status npy_convert(const struct npy_header *header, const char *items, size_t count, size_t stride,
                      struct tensor_store *store, struct ls_error *err)
{
    enum element element = header->type.element;
    size_t size = header->item_size;
    void *out = NULL;
    ls_status rc = element == ELEMENT_STRING ? tensor_store_reserve_text(store, count * size, err) : LS_OK;
    if (rc == LS_OK)
        rc = tensor_store_add(store, element, count, &out, err);
    if (rc != LS_OK)
        return rc;
    if (element == ELEMENT_STRING)
        convert_strings(header, items, count, stride * size, out, store);
    else if (stride == 1 && !header->big_endian && header->kind != 'b' && size == element_size(element))
        memcpy(out, items, count * size);
    else if (header->kind == 'f')
        convert_floats(header, items, count, stride * size, out);
    else
        convert_integers(header, items, count, stride * size, out);
    return LS_OK;
}

void npy_transpose(char *target, const char *source, const size_t *shape, size_t axes, size_t item_size)
{
    size_t steps[FIELD_MOST_AXES], index[FIELD_MOST_AXES] = { 0 }, at = 0;
    for (size_t axis = 0; axis < axes; axis++)
        steps[axis] = axis ? steps[axis - 1] * shape[axis - 1] : item_size;
    for (size_t left = tensor_count(shape, axes); left > 0; left--, target += item_size) {
        memcpy(target, source + at, item_size);
        for (size_t axis = axes; axis-- > 0;) {
            at += steps[axis];
            if (++index[axis] < shape[axis])
                break;
            at -= steps[axis] * shape[axis];
            index[axis] = 0;
        }
    }
}

ls_status tensor_decode_npy(struct string bytes, struct tensor_type *type, struct tensor_store *store,
                            struct ls_error *err)
{
    struct npy_header header;
    ls_status rc = npy_parse_header(bytes, &header, err);
    if (rc == LS_OK)
        rc = npy_check_size(&header, 0, err);
    if (rc == LS_OK)
        rc = npy_check_length(&header, bytes.length, err);
    if (rc != LS_OK)
        return rc;
    *type = npy_type_from(&header, 0);
    const char *items = bytes.data + header.data_offset;
    char *ordered = NULL;
    if (header.fortran_order) {
        if (!(ordered = memory_large(header.data_bytes, 1, "a tensor", err)))
            return LS_RETRY;
        npy_transpose(ordered, items, type->shape, type->axes, header.item_size);
    }
    rc =
        npy_convert(&header, ordered ? ordered : items, tensor_count(type->shape, type->axes), 1, store, err);
    free(ordered);
    return rc;
}
