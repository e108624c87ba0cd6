#include "worker/data/parquet/values.h"

#include <stdlib.h>
#include <string.h>

#include "worker/data/parquet/convert.h"
#include "worker/data/parquet/pages.h"

enum { STRETCH = 64 };
enum { STEP = 1024 }; /* Values decoded at a time: their scratch space stays in the nearest cache. */

static ls_status damaged(struct ls_error *err)
{
    return ls_fail(err, LS_INVALID, "corrupt: its values are malformed or end too soon");
}

static size_t room(const struct values *values)
{
    return (size_t)(values->end - values->at);
}

static void *element_at(const struct values *values, void *elements, size_t index)
{
    return (char *)elements + index * values->leaf->element_size;
}

static bool take_string(struct values *values, size_t length, struct string *out)
{
    if (length > room(values))
        return false;
    *out = (struct string){ (const char *)values->at, length };
    values->at += length;
    return true;
}

static ls_status read_plain(struct values *values, size_t count, void *out, struct ls_error *err)
{
    struct string stored;
    if (!take_string(values, count * values->leaf->width, &stored))
        return damaged(err);
    return parquet_convert(values->leaf, (const uint8_t *)stored.data, count, out, &values->strings, err);
}

static ls_status finish_strings(struct values *values, size_t count, struct string *strings,
                                struct ls_error *err)
{
    ls_status rc = LS_OK;
    for (size_t i = 0; values->leaf->conversion != CONVERT_NOTHING && i < count && rc == LS_OK; i++)
        rc = parquet_convert_string(values->leaf, strings[i], &strings[i], &values->strings, err);
    return rc;
}

static ls_status read_plain_strings(struct values *values, size_t count, void *out, struct ls_error *err)
{
    struct string *strings = out;
    for (size_t i = 0; i < count; i++) {
        uint32_t length;
        if (room(values) < sizeof length)
            return damaged(err);
        memcpy(&length, values->at, sizeof length);
        values->at += sizeof length;
        if (!take_string(values, length, &strings[i]))
            return damaged(err);
    }
    return finish_strings(values, count, strings, err);
}

static ls_status read_booleans(struct values *values, size_t count, void *out, struct ls_error *err)
{
    return parquet_runs_read_bytes(&values->runs, count, out) ? LS_OK : damaged(err);
}

/* Writers number values as they first meet them, so the indices of a column of measurements mostly count up.
 */
static inline bool counts_up(const uint32_t *indices)
{
    if (indices[STRETCH - 1] - indices[0] != STRETCH - 1)
        return false;
    uint32_t strays = 0;
#pragma GCC unroll 8
    for (uint32_t i = 0; i < STRETCH; i++)
        strays |= (indices[i] - i) ^ indices[0];
    return strays == 0;
}

/* Inlined for each constant size, so that the copies become moves. */
__attribute__((always_inline)) static inline void gather(const char *restrict elements,
                                                         const uint32_t *restrict indices, size_t count,
                                                         size_t size, char *restrict out)
{
    for (size_t at = 0; at < count; at += STRETCH) {
        size_t end = LS_MIN(at + STRETCH, count);
        if (end - at == STRETCH && counts_up(indices + at)) {
            memcpy(out + at * size, elements + indices[at] * size, STRETCH * size);
            continue;
        }
#pragma GCC unroll 4
        for (size_t i = at; i < end; i++)
            memcpy(out + i * size, elements + indices[i] * size, size);
    }
}

static bool all_below(const uint32_t *indices, size_t count, uint32_t limit)
{
    uint32_t signs = 0; /* The limit is below 2^31. This form vectorises on any processor. */
    for (size_t i = 0; i < count; i++)
        signs |= indices[i] | (limit - 1 - indices[i]);
    return signs >> 31 == 0;
}

static ls_status read_indexed(struct values *values, size_t count, void *out, struct ls_error *err)
{
    const struct dictionary *dictionary = &values->dictionary;
    size_t size = values->leaf->element_size;
    uint32_t indices[STEP];
    for (size_t done = 0; done < count; done += STEP) {
        size_t some = LS_MIN(count - done, STEP);
        if (!parquet_runs_read(&values->runs, some, indices))
            return damaged(err);
        if (!all_below(indices, some, (uint32_t)dictionary->count))
            return ls_fail(err, LS_INVALID, "corrupt: an index lies beyond the dictionary's %zu values",
                           dictionary->count);
        char *target = element_at(values, out, done);
        if (size == 1)
            gather(dictionary->elements, indices, some, 1, target);
        else if (size == 4)
            gather(dictionary->elements, indices, some, 4, target);
        else if (size == 8)
            gather(dictionary->elements, indices, some, 8, target);
        else
            gather(dictionary->elements, indices, some, 16, target);
    }
    return LS_OK;
}

static ls_status read_deltas(struct values *values, size_t count, void *out, struct ls_error *err)
{
    uint64_t wide[STEP];
    uint32_t narrow[STEP];
    bool is_narrow = values->leaf->width == sizeof *narrow;
    ls_status rc = LS_OK;
    for (size_t done = 0; done < count && rc == LS_OK; done += STEP) {
        size_t some = LS_MIN(count - done, STEP);
        if (!parquet_delta_read(&values->numbers, some, wide))
            return damaged(err);
        for (size_t i = 0; is_narrow && i < some; i++)
            narrow[i] = (uint32_t)wide[i];
        const void *stored = is_narrow ? (const void *)narrow : wide;
        rc =
            parquet_convert(values->leaf, stored, some, element_at(values, out, done), &values->strings, err);
    }
    return rc;
}

static ls_status read_delta_lengths(struct values *values, size_t count, void *out, struct ls_error *err)
{
    struct string *strings = out;
    uint64_t lengths[STEP];
    for (size_t done = 0; done < count; done += STEP) {
        size_t some = LS_MIN(count - done, STEP);
        if (!parquet_delta_read(&values->numbers, some, lengths))
            return damaged(err);
        for (size_t i = 0; i < some; i++)
            if (!take_string(values, (uint32_t)lengths[i], &strings[done + i]))
                return damaged(err);
    }
    return finish_strings(values, count, strings, err);
}

/* Replaces *string by its first `prefix` bytes and the page's next `length`. */
static ls_status extend(struct values *values, size_t prefix, size_t length, struct string *string,
                        struct ls_error *err)
{
    struct string suffix;
    if (prefix > string->length || !take_string(values, length, &suffix))
        return damaged(err);
    if (prefix == 0 || length == 0) {
        *string = prefix == 0 ? suffix : (struct string){ string->data, prefix };
        return LS_OK;
    }
    char *joined = arena_take(&values->strings, prefix + length, err);
    if (!joined)
        return LS_INVALID;
    memcpy(joined, string->data, prefix);
    memcpy(joined + prefix, suffix.data, length);
    *string = (struct string){ joined, prefix + length };
    return LS_OK;
}

static ls_status read_delta_strings(struct values *values, size_t count, void *out, struct ls_error *err)
{
    uint64_t prefixes[STEP], lengths[STEP];
    char *previous = arena_take(&values->strings, values->previous_length, err);
    if (!previous)
        return LS_INVALID;
    if (values->previous_length > 0)
        memcpy(previous, values->previous.data, values->previous_length);
    struct string string = { previous, values->previous_length };
    for (size_t done = 0; done < count; done += STEP) {
        size_t some = LS_MIN(count - done, STEP);
        if (!parquet_delta_read(&values->prefixes, some, prefixes) ||
            !parquet_delta_read(&values->numbers, some, lengths))
            return damaged(err);
        for (size_t i = 0; i < some; i++) {
            ls_status rc = extend(values, (uint32_t)prefixes[i], (uint32_t)lengths[i], &string, err);
            if (rc == LS_OK)
                rc = parquet_convert_string(values->leaf, string, element_at(values, out, done + i),
                                            &values->strings, err);
            if (rc != LS_OK)
                return rc;
        }
    }
    ls_status rc = buffer_reserve(&values->previous, string.length, err);
    if (rc == LS_OK)
        memcpy(values->previous.data, string.data, values->previous_length = string.length);
    return rc;
}

__attribute__((always_inline)) static inline void interleave(const uint8_t *restrict streams,
                                                             size_t stream_length, size_t count, size_t width,
                                                             uint8_t *restrict out)
{
    for (size_t i = 0; i < count; i++)
#pragma GCC unroll 8
        for (size_t k = 0; k < width; k++)
            out[i * width + k] = streams[k * stream_length + i];
}

static ls_status read_split(struct values *values, size_t count, void *out, struct ls_error *err)
{
    size_t width = values->leaf->width;
    if (count > values->stream_length - values->taken)
        return damaged(err);
    bool direct = values->leaf->conversion == CONVERT_NOTHING;
    uint8_t *joined = direct ? out : (uint8_t *)arena_take(&values->strings, count * width, err);
    if (!joined)
        return LS_INVALID;
    const uint8_t *streams = values->at + values->taken;
    if (width == 4)
        interleave(streams, values->stream_length, count, 4, joined);
    else if (width == 8)
        interleave(streams, values->stream_length, count, 8, joined);
    else
        interleave(streams, values->stream_length, count, width, joined);
    values->taken += count;
    return direct ? LS_OK : parquet_convert(values->leaf, joined, count, out, &values->strings, err);
}

static ls_status read_alp(struct values *values, size_t count, void *out, struct ls_error *err)
{
    return parquet_alp_read(&values->alp, count, out, err);
}

static bool start_plain(struct values *values)
{
    enum physical physical = values->leaf->physical;
    values->runs = parquet_runs_bare(values->at, room(values) * 8, 1);
    values->read = physical == PHYSICAL_BOOLEAN ? read_booleans
                   : physical == PHYSICAL_BYTES ? read_plain_strings
                                                : read_plain;
    return true;
}

/* Here and below, a page of gaps may hold no bytes at all. */
static bool start_indexed(struct values *values)
{
    unsigned width = room(values) > 0 ? *values->at++ : 0;
    values->runs = parquet_runs(values->at, values->end, width);
    values->read = read_indexed;
    return width <= 32;
}

static bool start_boolean_runs(struct values *values)
{
    values->runs = parquet_runs(values->at + LS_MIN(room(values), sizeof(uint32_t)), values->end, 1);
    values->read = read_booleans;
    return true;
}

static bool start_deltas(struct values *values)
{
    values->read = read_deltas;
    return parquet_delta_start(&values->numbers, values->at, values->end);
}

static bool start_lengths(struct values *values, struct delta *lengths)
{
    return parquet_delta_start(lengths, values->at, values->end) &&
           (values->at = parquet_delta_end(lengths)) != NULL;
}

static bool start_delta_lengths(struct values *values)
{
    values->read = read_delta_lengths;
    return start_lengths(values, &values->numbers);
}

static bool start_delta_strings(struct values *values)
{
    values->read = read_delta_strings;
    return start_lengths(values, &values->prefixes) && start_lengths(values, &values->numbers);
}

static bool start_split(struct values *values)
{
    values->read = read_split;
    values->stream_length = room(values) / values->leaf->width;
    values->taken = 0;
    return room(values) % values->leaf->width == 0;
}

static bool start_alp(struct values *values)
{
    values->read = read_alp;
    return parquet_alp_start(&values->alp, values->leaf->width, values->at, values->end);
}

enum {
    INTEGERS = 1 << PHYSICAL_INT32 | 1 << PHYSICAL_INT64,
    REALS = 1 << PHYSICAL_FLOAT | 1 << PHYSICAL_DOUBLE,
    ANY_TYPE = 255,
};

static const struct {
    bool (*start)(struct values *values);
    unsigned types;
} encodings[] = {
    [ENCODING_PLAIN] = { start_plain, ANY_TYPE },
    [ENCODING_PLAIN_DICTIONARY] = { start_indexed, ANY_TYPE },
    [ENCODING_RLE] = { start_boolean_runs, 1 << PHYSICAL_BOOLEAN },
    [ENCODING_DELTA] = { start_deltas, INTEGERS },
    [ENCODING_DELTA_LENGTH] = { start_delta_lengths, 1 << PHYSICAL_BYTES },
    [ENCODING_DELTA_BYTES] = { start_delta_strings, 1 << PHYSICAL_BYTES | 1 << PHYSICAL_FIXED },
    [ENCODING_DICTIONARY] = { start_indexed, ANY_TYPE },
    [ENCODING_SPLIT] = { start_split, INTEGERS | REALS | 1 << PHYSICAL_FIXED },
    [ENCODING_ALP] = { start_alp, REALS },
};

ls_status parquet_values_start(struct values *values, int encoding, const uint8_t *start, const uint8_t *end,
                               struct ls_error *err)
{
    if (encoding < 0 || (size_t)encoding >= LS_COUNT(encodings) ||
        !(encodings[encoding].types >> values->leaf->physical & 1))
        return ls_fail(err, LS_INVALID, "encoding %d is not supported for this type", encoding);
    values->at = start;
    values->end = end;
    return encodings[encoding].start(values) ? LS_OK : damaged(err);
}

const void *parquet_values_borrow(struct values *values, size_t count)
{
    size_t width = values->leaf->width;
    const uint8_t *start = values->at;
    if (values->read != read_plain || values->leaf->conversion != CONVERT_NOTHING ||
        ((uintptr_t)start & (width - 1)) != 0 || count * width > room(values))
        return NULL;
    values->at += count * width;
    return start;
}

ls_status parquet_values_set_dictionary(struct values *values, size_t size, size_t count,
                                        struct ls_error *err)
{
    struct dictionary *dictionary = &values->dictionary;
    const struct leaf *leaf = values->leaf;
    size_t least_bits = leaf->physical == PHYSICAL_BOOLEAN ? 1
                        : leaf->physical == PHYSICAL_BYTES ? 32
                                                           : leaf->width * 8;
    if (count > size * 8 / least_bits)
        return ls_fail(err, LS_INVALID, "corrupt: a dictionary of %zu bytes cannot hold %zu values", size,
                       count);
    struct values plain = { .leaf = leaf,
                            .at = dictionary->page.data,
                            .end = (uint8_t *)dictionary->page.data + size };
    start_plain(&plain);
    dictionary->count = count;
    dictionary->elements = parquet_values_borrow(&plain, count);
    if (dictionary->elements)
        return LS_OK;
    ls_status rc = buffer_reserve(&dictionary->converted, count * leaf->element_size, err);
    if (rc == LS_OK)
        rc = plain.read(&plain, count, dictionary->converted.data, err);
    dictionary->strings = plain.strings;
    dictionary->elements = dictionary->converted.data;
    if (leaf->conversion != CONVERT_NOTHING && leaf->conversion != CONVERT_FIXED)
        buffer_free(&dictionary->page); /* Nothing points into it. */
    return rc;
}

void parquet_values_free(struct values *values)
{
    buffer_free(&values->dictionary.page);
    buffer_free(&values->dictionary.converted);
    arena_clear(&values->dictionary.strings);
    arena_clear(&values->strings);
    buffer_free(&values->previous);
    buffer_free(&values->alp.vector);
}
