#include <stdio.h>
#include <string.h>

#include "base/text.h"
#include "worker/data/number.h"
#include "worker/data/tensor/npy.h"

enum { MOST_HEADER_BYTES = 10000 /* As in NumPy. */, WORD_SIZE = 24 };

/* The header is a Python literal, such as {'descr': '<f4', 'fortran_order': False, 'shape': (3, 2), } */
struct scanner {
    const char *at, *end;
};

static void skip_spaces(struct scanner *s)
{
    while (s->at < s->end && (*s->at == ' ' || *s->at == '\n'))
        s->at++;
}

static bool take(struct scanner *s, const char *token)
{
    size_t length = strlen(token);
    skip_spaces(s);
    if ((size_t)(s->end - s->at) < length || memcmp(s->at, token, length) != 0)
        return false;
    s->at += length;
    return true;
}

static bool take_word(struct scanner *s, char word[WORD_SIZE])
{
    if (!take(s, "'") && !take(s, "\""))
        return false;
    char quote = s->at[-1];
    size_t length = 0;
    while (s->at<s->end && * s->at != quote && * s->at> ' ' && *s->at <= '~' && length + 1 < WORD_SIZE)
        word[length++] = *s->at++;
    word[length] = '\0';
    return s->at < s->end && *s->at++ == quote;
}

static bool take_size(struct scanner *s, size_t *size)
{
    skip_spaces(s);
    const char *first = s->at;
    for (*size = 0; s->at < s->end && is_digit(*s->at) && *size < SIZE_MAX / 16; s->at++)
        *size = *size * 10 + (size_t)(*s->at - '0');
    bool found = s->at > first;
    take(s, "L"); /* Python 2's long integers. */
    return found;
}

static ls_status malformed(struct ls_error *err)
{
    return ls_fail(err, LS_INVALID, "the .npy header is malformed");
}

static ls_status parse_shape(struct scanner *s, struct tensor_type *type, struct ls_error *err)
{
    if (!take(s, "("))
        return malformed(err);
    for (type->axes = 0; !take(s, ")");) {
        if (type->axes == FIELD_MOST_AXES)
            return ls_fail(err, LS_INVALID, "the array has more than the limit of %d axes", FIELD_MOST_AXES);
        if (!take_size(s, &type->shape[type->axes++]))
            return malformed(err);
        if (!take(s, ","))
            return take(s, ")") ? LS_OK : malformed(err);
    }
    return LS_OK;
}

static bool choose_element(struct npy_header *header)
{
    size_t size = header->item_size;
    bool word_sized = size == 1 || size == 2 || size == 4 || size == 8;
    struct tensor_type *type = &header->type;
    switch (header->kind) {
    case 'b':
        type->element = ELEMENT_BYTE;
        type->meaning = MEANING_BOOLEAN;
        return size == 1;
    case 'i':
        type->element = ELEMENT_INTEGER;
        return word_sized;
    case 'u':
        type->element = size == 1 ? ELEMENT_BYTE : size == 8 ? ELEMENT_UNSIGNED : ELEMENT_INTEGER;
        return word_sized;
    case 'f':
        type->element = size <= 4 ? ELEMENT_FLOAT : ELEMENT_DOUBLE;
        return (word_sized && size > 1) || (size == sizeof(long double) && !header->big_endian);
    case 'S':
    case 'U':
        type->element = ELEMENT_STRING;
        type->meaning = MEANING_TEXT;
        header->item_size *= header->kind == 'U' ? 4 : 1;
        return true;
    default:
        return false;
    }
}

static ls_status parse_type(struct scanner *s, struct npy_header *header, struct ls_error *err)
{
    char word[WORD_SIZE] = "";
    if (take(s, "["))
        return ls_fail(err, LS_INVALID, "the array is structured; save a plain array, or a Parquet table");
    if (!take_word(s, word) || strlen(word) < 2 || !strchr("<>|=", word[0]))
        return malformed(err);
    if (word[1] == 'O')
        return ls_fail(err, LS_INVALID,
                       "the array holds pickled Python objects, which are never loaded; convert it with "
                       "astype(float) or astype(str) before saving");
    int64_t size = 0;
    bool sized = text_to_integer(word + 2, 0, TENSOR_MOST_BYTES, &size);
    header->big_endian = word[0] == '>';
    header->kind = word[1];
    header->item_size = (size_t)size;
    snprintf(header->type.stored, sizeof header->type.stored, "npy %s", word);
    if (!sized || !choose_element(header))
        return ls_fail(err, LS_INVALID,
                       "the array's type is %s; only real numbers, booleans and strings are read", word);
    return LS_OK;
}

static ls_status parse_order(struct scanner *s, struct npy_header *header, struct ls_error *err)
{
    header->fortran_order = take(s, "True");
    return header->fortran_order || take(s, "False") ? LS_OK : malformed(err);
}

static ls_status parse_dictionary(struct scanner *s, struct npy_header *header, struct ls_error *err)
{
    bool has_type = false, has_order = false, has_shape = false;
    ls_status rc = take(s, "{") ? LS_OK : malformed(err);
    while (rc == LS_OK && !take(s, "}")) {
        char key[WORD_SIZE];
        if (!take_word(s, key) || !take(s, ":"))
            return malformed(err);
        if (!has_type && (has_type = text_equal(key, "descr")))
            rc = parse_type(s, header, err);
        else if (!has_order && (has_order = text_equal(key, "fortran_order")))
            rc = parse_order(s, header, err);
        else if (!has_shape && (has_shape = text_equal(key, "shape")))
            rc = parse_shape(s, &header->type, err);
        else
            rc = malformed(err);
        take(s, ",");
    }
    return rc == LS_OK && !(has_type && has_order && has_shape) ? malformed(err) : rc;
}

ls_status npy_parse_header(struct string bytes, struct npy_header *out, struct ls_error *err)
{
    const uint8_t *head = (const uint8_t *)bytes.data;
    if (bytes.length < 12 || memcmp(head, NPY_MAGIC, 6) != 0)
        return ls_fail(err, LS_INVALID, "it does not begin with a .npy header");
    if (head[6] < 1 || head[6] > 3)
        return ls_fail(err, LS_INVALID, "it has version %d of the .npy format; 1 to 3 are read", head[6]);
    size_t start = head[6] == 1 ? 10 : 12, length = 0;
    for (size_t i = start; i-- > 8;)
        length = length << 8 | head[i];
    if (length > MOST_HEADER_BYTES)
        return ls_fail(err, LS_INVALID, "the .npy header is over the limit of %d bytes", MOST_HEADER_BYTES);
    if (start + length > bytes.length)
        return ls_fail(err, LS_INVALID, "byte %zu: the .npy header is truncated", bytes.length);
    *out = (struct npy_header){ .data_offset = start + length };
    struct scanner scanner = { bytes.data + start, bytes.data + start + length };
    ls_status rc = parse_dictionary(&scanner, out, err);
    if (rc == LS_OK && (__builtin_mul_overflow(tensor_count(out->type.shape, out->type.axes), out->item_size,
                                               &out->data_bytes) ||
                        out->data_bytes > INT64_MAX / 2))
        return ls_fail(err, LS_INVALID, "the .npy header states an impossibly large array");
    return rc;
}

ls_status npy_check_length(const struct npy_header *header, uint64_t length, struct ls_error *err)
{
    char shape[TENSOR_SHAPE_SIZE];
    size_t end = header->data_offset + header->data_bytes;
    if (length == end)
        return LS_OK;
    return ls_fail(err, LS_INVALID, "byte %zu: %s: an array of shape %s ends at byte %zu",
                   LS_MIN(end, (size_t)length),
                   length < end ? "it is truncated" : "something follows the array",
                   tensor_shape_text(shape, header->type.shape, header->type.axes), end);
}

ls_status npy_check_size(const struct npy_header *header, size_t first_axis, struct ls_error *err)
{
    const struct tensor_type *type = &header->type;
    return tensor_check_size(type->shape + first_axis, type->axes - first_axis,
                             LS_MAX(header->item_size, element_size(type->element)), err);
}

struct tensor_type npy_type_from(const struct npy_header *header, size_t first_axis)
{
    struct tensor_type type = header->type;
    type.axes -= first_axis;
    memmove(type.shape, type.shape + first_axis, type.axes * sizeof *type.shape);
    if (header->kind == 'u' && header->item_size == 1 && type.axes >= 2)
        type.meaning = MEANING_PIXEL;
    return type;
}
