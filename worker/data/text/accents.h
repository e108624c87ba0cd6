/* Unicode spells é as one character or as two. Readers give the composed form, NFC, so that both are equal.
 */
#pragma once

#include "worker/data/column.h"

/* Ordering a run of marks takes quadratic time, and no name or category is this long. */
enum { ACCENTS_LONGEST_TEXT = 1024 };

/* If composing changes *text, points it to a new string, which it returns for the caller to free. Else NULL.
 */
char *accents_compose(struct string *text);
