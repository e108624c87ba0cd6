/* Which database a URL leads to. */
#pragma once

#include "base/error.h"

/* HOST:PORT/DATABASE, with what the PG* variables add, and without credentials. Needs no server. The caller
 * frees *out. */
LS_MUST_USE ls_status store_address(const char *url, char **out, struct ls_error *err);
