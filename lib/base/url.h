/* URLs as text. The caller frees each string. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "base/text.h"

/* The length of SCHEME in SCHEME://..., or 0 for a plain path. */
size_t url_scheme_length(const char *text);
/* In any case. */
bool url_has_scheme(const char *text, const char *scheme);

/* For logs, errors and records: without the user, password, query and fragment, where secrets travel.
 * A plain path stays as it is, and so does the `?` of an s3:// glob. */
char *url_redact(const char *text);

/* Percent-encodes all but letters, digits, `-._~` and the characters of `kept`. */
void url_encode(struct text *out, const char *text, const char *kept);
/* In place. A malformed escape, and %00, stay as they are. */
void url_decode(char *text);
