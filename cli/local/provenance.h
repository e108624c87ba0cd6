/* What is needed to repeat a tracked command. */
#pragma once

#include "base/text.h"

/* An argument as it is recorded: valid UTF-8, of limited length, and without the password of a URL. The
 * caller frees it. */
char *provenance_word(const char *argument);

/* Appends lines of store/records.h: the command line, the working folder, and the state of git there. */
void provenance_collect(const char *const *argv, struct text *records);
