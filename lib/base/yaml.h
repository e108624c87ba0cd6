/* YAML as kubectl reads it: version 1.1 scalars (`yes` is true, `1e-3` a number), anchors and merge keys. */
#pragma once

#include "base/json.h"

/* Reads one document of YAML or JSON, in UTF-8 or, with a byte order mark, UTF-16. Refuses repeated keys
 * and further documents. Errors name the line. The caller deletes *out. */
LS_MUST_USE ls_status yaml_to_json(const char *text, size_t length, cJSON **out, struct ls_error *err);

/* Every document that is not empty, as an array. */
LS_MUST_USE ls_status yaml_to_json_all(const char *text, size_t length, cJSON **out, struct ls_error *err);

/* What an unquoted scalar means. */
cJSON *yaml_plain_scalar(const char *text);

/* Block style, quoting only what needs it. */
void yaml_write(struct text *out, const cJSON *value);
