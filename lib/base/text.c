#include "base/text.h"

#include <ctype.h>
#include <errno.h>
#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/memory.h"

static void reserve(struct text *text, size_t extra)
{
    size_t needed = text->length + extra + 1;
    if (text->data && needed <= text->capacity)
        return;
    text->capacity = LS_MAX(needed, LS_MAX(text->capacity * 2, 64));
    text->data = memory_resize(text->data, text->capacity, 1);
}

void text_append(struct text *text, const void *bytes, size_t length)
{
    reserve(text, length);
    if (length)
        memcpy(text->data + text->length, bytes, length);
    text->length += length;
    text->data[text->length] = '\0';
}

void text_add(struct text *text, const char *string)
{
    text_append(text, string, strlen(string));
}

__attribute__((format(printf, 2, 0))) static void append_formatted(struct text *text, const char *format,
                                                                   va_list args)
{
    va_list again;
    va_copy(again, args);
    int length = vsnprintf(NULL, 0, format, args);
    size_t added = length > 0 ? (size_t)length : 0;
    reserve(text, added);
    vsnprintf(text->data + text->length, added + 1, format, again);
    text->length += added;
    va_end(again);
}

void text_printf(struct text *text, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    append_formatted(text, format, args);
    va_end(args);
}

void text_consume(struct text *text, size_t length)
{
    if (!text->data)
        return;
    text->length -= length;
    memmove(text->data, text->data + length, text->length + 1);
}

char *text_release(struct text *text)
{
    char *string = text->data ? text->data : memory_string("");
    *text = (struct text){ 0 };
    return string;
}

void text_free(struct text *text)
{
    free(text->data);
    *text = (struct text){ 0 };
}

char *text_format(const char *format, ...)
{
    struct text text = { 0 };
    va_list args;
    va_start(args, format);
    append_formatted(&text, format, args);
    va_end(args);
    return text_release(&text);
}

/* The length of the character at `bytes`, or 0 if it is malformed or NUL. */
static size_t character_length(const unsigned char *bytes, size_t available)
{
    static const uint32_t smallest[] = { 0, 0, 0x80, 0x800, 0x10000 };
    if (bytes[0] < 0x80)
        return bytes[0] != 0;
    size_t length = bytes[0] >= 0xf0 ? 4 : bytes[0] >= 0xe0 ? 3 : 2;
    if (bytes[0] < 0xc0 || bytes[0] > 0xf4 || length > available)
        return 0;
    uint32_t code = bytes[0] & (0x7fU >> length);
    for (size_t i = 1; i < length; i++) {
        if ((bytes[i] & 0xc0) != 0x80)
            return 0;
        code = code << 6 | (bytes[i] & 0x3f);
    }
    bool surrogate = code >= 0xd800 && code <= 0xdfff;
    return code < smallest[length] || code > 0x10ffff || surrogate ? 0 : length;
}

void text_copy(char *target, size_t size, const char *source)
{
    size_t available = source ? strnlen(source, size + 4) : 0, at = 0;
    while (at < available) {
        size_t length = character_length((const unsigned char *)source + at, available - at);
        if (at + LS_MAX(length, 1) >= size)
            break;
        if (length)
            memmove(target + at, source + at, length);
        else
            target[at] = '?';
        at += LS_MAX(length, 1);
    }
    target[at] = '\0';
}

void text_disarm(char *text)
{
    for (unsigned char *at = (unsigned char *)text; *at; at++) {
        if (at[0] == 0xc2 && at[1] >= 0x80 && at[1] <= 0x9f) /* U+009B starts a sequence as ESC [ does. */
            at[0] = at[1] = '?';
        else if (iscntrl(*at) && *at != '\n' && *at != '\t')
            *at = '?';
    }
}

bool text_is_utf8(const char *bytes, size_t length)
{
    for (size_t at = 0; at < length;) {
        size_t step = character_length((const unsigned char *)bytes + at, length - at);
        if (!step)
            return false;
        at += step;
    }
    return true;
}

bool text_equal(const char *a, const char *b)
{
    return a && b && strcmp(a, b) == 0;
}

bool text_starts_with(const char *text, const char *prefix)
{
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

bool text_ends_with(const char *text, const char *suffix)
{
    size_t length = strlen(text), suffix_length = strlen(suffix);
    return length >= suffix_length && strcmp(text + length - suffix_length, suffix) == 0;
}

bool text_to_integer(const char *text, int64_t low, int64_t high, int64_t *out)
{
    if (!text || !*text || isspace((unsigned char)*text))
        return false;
    char *end;
    errno = 0;
    long long value = strtoll(text, &end, 10);
    if (errno || *end || value < low || value > high)
        return false;
    *out = value;
    return true;
}

char *text_from_number(char out[TEXT_NUMBER_SIZE], double value)
{
    if (!isfinite(value)) {
        text_copy(out, TEXT_NUMBER_SIZE, isnan(value) ? "NaN" : value > 0 ? "Infinity" : "-Infinity");
        return out;
    }
    if (value == trunc(value) && fabs(value) < 1e18) {
        snprintf(out, TEXT_NUMBER_SIZE, "%.0f", value);
        return out;
    }
    for (int digits = 15; digits <= 17; digits++) {
        snprintf(out, TEXT_NUMBER_SIZE, "%.*g", digits, value);
        if (strtod(out, NULL) == value)
            break;
    }
    return out;
}

bool text_to_bytes(const char *text, int64_t *out)
{
    static const char *const units[] = { "", "Ki", "Mi", "Gi", "Ti" };
    char *unit;
    int64_t count = strtoll(text, &unit, 10);
    for (size_t i = 0; i < LS_COUNT(units); i++) {
        if (text_equal(unit, units[i]) && count > 0 && count < INT64_MAX >> (10 * i)) {
            *out = count << (10 * i);
            return true;
        }
    }
    return false;
}

double text_to_quantity(const char *text)
{
    static const char units[] = "num kMGTPE";
    char *unit;
    double count = strtod(text, &unit);
    const char *found = *unit ? strchr(units, *unit == 'K' ? 'k' : *unit) : NULL;
    if (!found)
        return count;
    double power = (double)(found - strchr(units, ' '));
    double scale = pow(unit[1] == 'i' ? 1024 : 1000, fabs(power));
    return power < 0 ? count / scale : count * scale; /* No double is a thousandth. */
}
