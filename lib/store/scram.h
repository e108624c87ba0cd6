/* Private to the store: the form in which Postgres keeps a password. */
#pragma once

#include "base/error.h"

/* A SCRAM-SHA-256 verifier of one round, for a long random password in ASCII, which cannot be guessed however
 * cheap a guess is. The usual 4,096 rounds are a fifth of all that an agent's visit costs. The caller frees
 * *out. */
LS_MUST_USE ls_status scram_quick_verifier(const char *password, char **out, struct ls_error *err);
