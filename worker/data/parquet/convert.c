#include "worker/data/parquet/convert.h"

#include <string.h>

enum {
    DECIMAL_MOST_BYTES = 32,
    DECIMAL_WORDS = DECIMAL_MOST_BYTES / 4,
    DECIMAL_TEXT_SIZE = 96,
    UUID_LENGTH = 36
};

static uint32_t load32(const uint8_t *bytes)
{
    uint32_t value;
    memcpy(&value, bytes, sizeof value);
    return value;
}

static float from_float16(const uint8_t *bytes)
{
    uint32_t half = bytes[0] | (uint32_t)bytes[1] << 8, size = half & 0x7fff;
    uint32_t bits = (size << 13) + (size >= 0x7c00 ? 224u << 23 : 112u << 23); /* The exponent's new bias. */
    float value;
    memcpy(&value, &bits, sizeof value);
    if (size < 0x400)
        value = (float)size * 0x1p-24f;
    return half & 0x8000 ? -value : value;
}

/* Nanoseconds of the day, then a Julian day. Spark lets its 64-bit microseconds wrap around as it writes the
 * farthest dates, and wrapping back restores them. */
static struct instant from_int96(const uint8_t *bytes)
{
    const int64_t julian_1970 = 2440588, day_microseconds = 86400000000;
    int64_t nanoseconds, days = (int32_t)load32(bytes + 8) - julian_1970;
    memcpy(&nanoseconds, bytes, sizeof nanoseconds);
    int64_t borrowed = nanoseconds % 1000 < 0;
    uint64_t microseconds = (uint64_t)days * day_microseconds + (uint64_t)(nanoseconds / 1000 - borrowed);
    return (struct instant){ (int64_t)microseconds, nanoseconds % 1000 + 1000 * borrowed };
}

static ls_status from_uuid(const uint8_t *bytes, struct string *out, struct arena *arena,
                           struct ls_error *err)
{
    static const char digits[] = "0123456789abcdef";
    char *text = arena_take(arena, UUID_LENGTH, err);
    if (!text)
        return LS_INVALID;
    *out = (struct string){ text, UUID_LENGTH };
    for (int i = 0; i < 16; i++) {
        if (i == 4 || i == 6 || i == 8 || i == 10)
            *text++ = '-';
        *text++ = digits[bytes[i] >> 4];
        *text++ = digits[bytes[i] & 15];
    }
    return LS_OK;
}

/* Writes the digits of a number, whose lowest word is first, backwards from `end`. Returns where they start.
 */
static char *write_digits(uint32_t *words, size_t count, char *end)
{
    const uint32_t billion = 1000000000;
    for (;;) {
        while (count > 0 && words[count - 1] == 0)
            count--;
        uint64_t rest = 0;
        if (count <= 2) {
            for (rest = words[0] | (uint64_t)words[1] << 32; rest > 0; rest /= 10)
                *--end = (char)('0' + rest % 10);
            return end;
        }
        for (size_t i = count; i-- > 0; rest %= billion) {
            rest = rest << 32 | words[i];
            words[i] = (uint32_t)(rest / billion);
        }
        for (int i = 0; i < 9; i++, rest /= 10)
            *--end = (char)('0' + rest % 10);
    }
}

static ls_status write_decimal(uint32_t *magnitude, bool negative, size_t scale, struct string *out,
                               struct arena *arena, struct ls_error *err)
{
    char digits[DECIMAL_TEXT_SIZE], *end = digits + sizeof digits;
    char *first = write_digits(magnitude, DECIMAL_WORDS, end);
    while ((size_t)(end - first) <= scale)
        *--first = '0';
    if (negative)
        *--first = '-';
    size_t whole = (size_t)(end - first) - scale;
    char *text = arena_take(arena, whole + 1 + scale, err);
    if (!text)
        return LS_INVALID;
    memcpy(text, first, whole);
    text[whole] = '.';
    memcpy(text + whole + 1, first + whole, scale);
    *out = (struct string){ text, scale > 0 ? whole + 1 + scale : whole };
    return LS_OK;
}

/* Two's complement: little-endian in integers, and big-endian in byte arrays. */
static ls_status from_decimal(const struct leaf *leaf, const uint8_t *bytes, size_t length,
                              struct string *out, struct arena *arena, struct ls_error *err)
{
    if (length == 0)
        return ls_fail(err, LS_INVALID, "corrupt: a decimal has no bytes");
    bool little = leaf->physical == PHYSICAL_INT32 || leaf->physical == PHYSICAL_INT64;
    bool negative = bytes[little ? length - 1 : 0] >= 128;
    uint32_t words[DECIMAL_WORDS] = { 0 };
    for (size_t i = 0; i < length; i++) {
        uint8_t byte = bytes[little ? i : length - 1 - i] ^ (negative ? 255 : 0);
        if (i >= DECIMAL_MOST_BYTES - 1 && byte > (i < DECIMAL_MOST_BYTES ? 127 : 0))
            return ls_fail(err, LS_INVALID, "a decimal exceeds the limit of %d digits", DECIMAL_MOST_DIGITS);
        if (i < DECIMAL_MOST_BYTES)
            words[i / 4] |= (uint32_t)byte << i % 4 * 8;
    }
    for (size_t i = 0, carry = negative; carry && i < DECIMAL_WORDS; i++)
        carry = ++words[i] == 0;
    return write_decimal(words, negative, (size_t)leaf->decimal_scale, out, arena, err);
}

static ls_status to_strings(const struct leaf *leaf, const uint8_t *stored, size_t count, struct string *out,
                            struct arena *arena, struct ls_error *err)
{
    ls_status rc = LS_OK;
    for (size_t i = 0; i < count && rc == LS_OK; i++, stored += leaf->width) {
        if (leaf->conversion == CONVERT_DECIMAL)
            rc = from_decimal(leaf, stored, leaf->width, &out[i], arena, err);
        else if (leaf->conversion == CONVERT_UUID)
            rc = from_uuid(stored, &out[i], arena, err);
        else
            out[i] = (struct string){ (const char *)stored, leaf->width };
    }
    return rc;
}

ls_status parquet_convert(const struct leaf *leaf, const uint8_t *restrict stored, size_t count,
                          void *restrict out, struct arena *arena, struct ls_error *err)
{
    switch (leaf->conversion) {
    case CONVERT_NOTHING:
        memcpy(out, stored, count * leaf->width);
        return LS_OK;
    case CONVERT_INT32:
        for (size_t i = 0; i < count; i++)
            ((int64_t *)out)[i] = (int32_t)load32(stored + 4 * i);
        return LS_OK;
    case CONVERT_UINT32:
        for (size_t i = 0; i < count; i++)
            ((int64_t *)out)[i] = load32(stored + 4 * i);
        return LS_OK;
    case CONVERT_UINT8:
        for (size_t i = 0; i < count; i++)
            ((uint8_t *)out)[i] = (uint8_t)load32(stored + 4 * i);
        return LS_OK;
    case CONVERT_FLOAT16:
        for (size_t i = 0; i < count; i++)
            ((float *)out)[i] = from_float16(stored + 2 * i);
        return LS_OK;
    case CONVERT_INT96:
        for (size_t i = 0; i < count; i++)
            ((struct instant *)out)[i] = from_int96(stored + 12 * i);
        return LS_OK;
    default:
        return to_strings(leaf, stored, count, out, arena, err);
    }
}

ls_status parquet_convert_string(const struct leaf *leaf, struct string stored, void *out,
                                 struct arena *arena, struct ls_error *err)
{
    const uint8_t *bytes = (const uint8_t *)stored.data;
    if (leaf->physical != PHYSICAL_BYTES && stored.length != leaf->width)
        return ls_fail(err, LS_INVALID, "corrupt: a value has %zu bytes, not %zu", stored.length,
                       leaf->width);
    if (leaf->physical != PHYSICAL_BYTES)
        return parquet_convert(leaf, bytes, 1, out, arena, err);
    if (leaf->conversion == CONVERT_DECIMAL)
        return from_decimal(leaf, bytes, stored.length, out, arena, err);
    *(struct string *)out = stored;
    return LS_OK;
}
