/* JSON on cJSON, without its traps: lookups respect case, numbers print exactly, and parsing is strict.
 * A `path` is keys joined by dots. Lookups accept a NULL root. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include <cJSON.h>

#include "base/error.h"
#include "base/text.h"

/* Refuses trailing text, NUL and malformed UTF-8. The caller deletes *out. */
LS_MUST_USE ls_status json_parse(const char *text, size_t length, cJSON **out, struct ls_error *err);

/* Compact. Numbers that are not finite become the strings "NaN", "Infinity" and "-Infinity". */
void json_write(struct text *out, const cJSON *value);
void json_write_string(struct text *out, const char *string);
/* The caller frees the result. */
char *json_print(const cJSON *value);

/* One key, taken as it is: for keys with dots, such as labels. */
cJSON *json_member(const cJSON *object, const char *key);
cJSON *json_get(const cJSON *root, const char *path);

/* Each gives `fallback` when the value is missing or of another type. */
const char *json_string(const cJSON *root, const char *path, const char *fallback);
int64_t json_integer(const cJSON *root, const char *path, int64_t fallback);
bool json_bool(const cJSON *root, const char *path, bool fallback);
/* Also reads the three spellings of json_write. */
double json_number(const cJSON *root, const char *path, double fallback);
bool json_to_number(const cJSON *value, double *out);
/* Reads up to `count` items of an array, and leaves the rest of `out` alone. */
void json_to_numbers(const cJSON *array, double *out, size_t count);
/* An RFC 3339 time as milliseconds since 1970, or 0. */
int64_t json_time_ms(const cJSON *root, const char *path);

/* Each replaces what was there, takes `value` over and returns it. json_set makes missing parents. */
cJSON *json_set_member(cJSON *object, const char *key, cJSON *value);
cJSON *json_set(cJSON *root, const char *path, cJSON *value);
void json_set_number(cJSON *root, const char *path, double value);
void json_set_bool(cJSON *root, const char *path, bool value);
/* NULL and "" set nothing. */
void json_set_string(cJSON *root, const char *path, const char *value);
/* 0 sets nothing. */
void json_set_time(cJSON *root, const char *path, int64_t wall_ms, int digits);

/* Adds an empty object to `array` and returns it. */
cJSON *json_append_object(cJSON *array);
/* A deep copy; NULL for NULL. */
cJSON *json_copy(const cJSON *value);
/* Copies into `target` whatever only `defaults` has, at any depth. */
void json_fill(cJSON *target, const cJSON *defaults);
