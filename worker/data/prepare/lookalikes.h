/* Values that are probably one, spelt in two ways. */
#pragma once

#include <stddef.h>

/* Names the first two that differ only in case, blanks or a final period, or gives NULL. The caller frees it.
 */
char *lookalikes_describe(char *const *values, size_t count);
