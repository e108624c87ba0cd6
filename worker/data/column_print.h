/* Stored values as JSON, exactly. */
#pragma once

#include "base/text.h"
#include "worker/data/column.h"

/* Appends one row's cell. Lists are nested by the field's shape where they fit it, and a sparse row is an
 * object keyed by index. Bytes of text that are not UTF-8 become U+FFFD. */
void column_print(struct text *out, const struct column *column, size_t row);
/* Appends an element that is no gap. Without `as_json`, it has neither quotes nor escapes. */
void column_print_element(struct text *out, const struct column *column, size_t index, bool as_json);
/* Appends text as a JSON string. */
void column_print_text(struct text *out, struct string text);
