#include "base/json.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "base/memory.h"

static void *allocate(size_t size)
{
    return memory_resize(NULL, size, 1);
}

/* cJSON answers a failed allocation with a document that silently lacks parts. */
__attribute__((constructor)) static void use_checked_allocation(void)
{
    cJSON_InitHooks(&(cJSON_Hooks){ .malloc_fn = allocate, .free_fn = free });
}

static bool has_escaped_nul(const char *text, size_t length)
{
    const char *end = text + length;
    for (const char *at = text; at < end && (at = memchr(at, '\\', (size_t)(end - at))); at += 2)
        if (end - at >= 6 && memcmp(at, "\\u0000", 6) == 0)
            return true;
    return false;
}

ls_status json_parse(const char *text, size_t length, cJSON **out, struct ls_error *err)
{
    if (length == 0)
        return ls_fail(err, LS_INVALID, "expected JSON, got nothing");
    if (!text_is_utf8(text, length) || has_escaped_nul(text, length))
        return ls_fail(err, LS_INVALID, "JSON must be UTF-8 with no NUL character");
    const char *end = text;
    cJSON *value = cJSON_ParseWithLengthOpts(text, length, &end, false);
    while (value && end < text + length && strchr(" \t\r\n", *end))
        end++;
    if (!value || end != text + length) {
        cJSON_Delete(value);
        return ls_fail(err, LS_INVALID, "malformed JSON at byte %td", end - text + 1);
    }
    *out = value;
    return LS_OK;
}

void json_write_string(struct text *out, const char *string)
{
    text_add(out, "\"");
    while (*string) {
        size_t plain = 0;
        while ((unsigned char)string[plain] >= 0x20 && string[plain] != '"' && string[plain] != '\\')
            plain++;
        text_append(out, string, plain);
        string += plain;
        if (*string == '"' || *string == '\\')
            text_printf(out, "\\%c", *string++);
        else if (*string)
            text_printf(out, "\\u%04x", (unsigned)*string++);
    }
    text_add(out, "\"");
}

static void write_children(struct text *out, const cJSON *parent)
{
    bool keyed = cJSON_IsObject(parent);
    text_add(out, keyed ? "{" : "[");
    for (const cJSON *child = parent->child; child; child = child->next) {
        if (keyed) {
            json_write_string(out, child->string);
            text_add(out, ":");
        }
        json_write(out, child);
        if (child->next)
            text_add(out, ",");
    }
    text_add(out, keyed ? "}" : "]");
}

void json_write(struct text *out, const cJSON *value)
{
    char number[TEXT_NUMBER_SIZE];
    if (!value || cJSON_IsNull(value))
        text_add(out, "null");
    else if (cJSON_IsBool(value))
        text_add(out, cJSON_IsTrue(value) ? "true" : "false");
    else if (cJSON_IsString(value))
        json_write_string(out, value->valuestring);
    else if (cJSON_IsRaw(value))
        text_add(out, value->valuestring);
    else if (!cJSON_IsNumber(value))
        write_children(out, value);
    else if (isfinite(value->valuedouble))
        text_add(out, text_from_number(number, value->valuedouble));
    else
        json_write_string(out, text_from_number(number, value->valuedouble));
}

char *json_print(const cJSON *value)
{
    struct text out = { 0 };
    json_write(&out, value);
    return text_release(&out);
}

static cJSON *find_member(const cJSON *object, const char *key, size_t length)
{
    if (!object || !cJSON_IsObject(object))
        return NULL;
    for (cJSON *child = object->child; child; child = child->next)
        if (strncmp(child->string, key, length) == 0 && child->string[length] == '\0')
            return child;
    return NULL;
}

cJSON *json_member(const cJSON *object, const char *key)
{
    return find_member(object, key, strlen(key));
}

cJSON *json_get(const cJSON *root, const char *path)
{
    size_t length = strcspn(path, ".");
    cJSON *child = find_member(root, path, length);
    return child && path[length] ? json_get(child, path + length + 1) : child;
}

const char *json_string(const cJSON *root, const char *path, const char *fallback)
{
    const char *string = cJSON_GetStringValue(json_get(root, path));
    return string ? string : fallback;
}

bool json_to_number(const cJSON *value, double *out)
{
    const char *string = cJSON_GetStringValue(value);
    if (value && cJSON_IsNumber(value))
        *out = value->valuedouble;
    else if (text_equal(string, "NaN"))
        *out = NAN;
    else if (text_equal(string, "Infinity"))
        *out = INFINITY;
    else if (text_equal(string, "-Infinity"))
        *out = -INFINITY;
    else
        return false;
    return true;
}

void json_to_numbers(const cJSON *array, double *out, size_t count)
{
    for (const cJSON *item = array ? array->child : NULL; item && count--; item = item->next)
        json_to_number(item, out++);
}

double json_number(const cJSON *root, const char *path, double fallback)
{
    json_to_number(json_get(root, path), &fallback);
    return fallback;
}

int64_t json_integer(const cJSON *root, const char *path, int64_t fallback)
{
    double value = json_number(root, path, NAN);
    return value == trunc(value) && fabs(value) < 0x1p63 ? (int64_t)value : fallback;
}

bool json_bool(const cJSON *root, const char *path, bool fallback)
{
    const cJSON *value = json_get(root, path);
    return cJSON_IsBool(value) ? cJSON_IsTrue(value) : fallback;
}

int64_t json_time_ms(const cJSON *root, const char *path)
{
    int64_t wall_ms = 0;
    clock_parse(json_string(root, path, NULL), &wall_ms);
    return wall_ms;
}

cJSON *json_set_member(cJSON *object, const char *key, cJSON *value)
{
    if (json_member(object, key))
        cJSON_ReplaceItemInObjectCaseSensitive(object, key, value);
    else
        cJSON_AddItemToObject(object, key, value);
    return value;
}

cJSON *json_set(cJSON *root, const char *path, cJSON *value)
{
    size_t length = strcspn(path, ".");
    if (!path[length])
        return json_set_member(root, path, value);
    cJSON *child = find_member(root, path, length);
    if (!cJSON_IsObject(child)) {
        char *key = text_format("%.*s", (int)length, path);
        child = json_set_member(root, key, cJSON_CreateObject());
        free(key);
    }
    return json_set(child, path + length + 1, value);
}

void json_set_number(cJSON *root, const char *path, double value)
{
    json_set(root, path, cJSON_CreateNumber(value));
}

void json_set_bool(cJSON *root, const char *path, bool value)
{
    json_set(root, path, cJSON_CreateBool(value));
}

void json_set_string(cJSON *root, const char *path, const char *value)
{
    if (value && *value)
        json_set(root, path, cJSON_CreateString(value));
}

void json_set_time(cJSON *root, const char *path, int64_t wall_ms, int digits)
{
    char time[CLOCK_TEXT_SIZE];
    if (wall_ms)
        json_set_string(root, path, clock_format(time, wall_ms, digits));
}

cJSON *json_append_object(cJSON *array)
{
    cJSON *object = cJSON_CreateObject();
    cJSON_AddItemToArray(array, object);
    return object;
}

cJSON *json_copy(const cJSON *value)
{
    return cJSON_Duplicate(value, true);
}

void json_fill(cJSON *target, const cJSON *defaults)
{
    if (!cJSON_IsObject(target) || !cJSON_IsObject(defaults))
        return;
    const cJSON *item;
    cJSON_ArrayForEach(item, defaults) {
        cJSON *present = json_member(target, item->string);
        if (present)
            json_fill(present, item);
        else
            cJSON_AddItemToObject(target, item->string, json_copy(item));
    }
}
