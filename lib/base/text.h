/* Growing strings, UTF-8, and numbers as text. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/error.h"

/* Starts as { 0 }. After any append, `data` is NUL-terminated. It may hold binary data. */
struct text {
    char *data;
    size_t length, capacity;
};

void text_append(struct text *text, const void *bytes, size_t length);
void text_add(struct text *text, const char *string);
void text_printf(struct text *text, const char *format, ...) LS_PRINTF(2);
/* Drops the first `length` bytes. */
void text_consume(struct text *text, size_t length);
/* Hands the string to the caller, "" if nothing was added, and leaves `text` empty. */
char *text_release(struct text *text) __attribute__((returns_nonnull));
void text_free(struct text *text);

/* The caller frees the result. */
char *text_format(const char *format, ...) LS_PRINTF(1) __attribute__((returns_nonnull));

/* Copies what fits as valid UTF-8: it cuts between characters and turns bad bytes into '?'. NULL is "". */
void text_copy(char *target, size_t size, const char *source);
#define TEXT_COPY(array, source) text_copy(array, sizeof(array), source)

/* Turns control characters, but for tabs and line ends, into '?', so that text cannot steer a terminal. */
void text_disarm(char *text);

/* False for malformed UTF-8 and for NUL. */
bool text_is_utf8(const char *bytes, size_t length);
/* NULL equals nothing. */
bool text_equal(const char *a, const char *b);
bool text_starts_with(const char *text, const char *prefix);
bool text_ends_with(const char *text, const char *suffix);

/* A whole decimal number within [low, high]. On false *out is untouched. */
bool text_to_integer(const char *text, int64_t low, int64_t high, int64_t *out);

/* A positive whole number of bytes, alone or with Ki, Mi, Gi or Ti. On false *out is untouched. */
bool text_to_bytes(const char *text, int64_t *out);

/* A quantity that Kubernetes or the schema has checked, such as 500m, 512Mi, 1.5G or 1e9. */
double text_to_quantity(const char *text);

enum { TEXT_NUMBER_SIZE = 32 };
/* The fewest digits that read back as `value`, or NaN, Infinity, -Infinity. Returns `out`. */
char *text_from_number(char out[TEXT_NUMBER_SIZE], double value);
