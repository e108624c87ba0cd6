#pragma once

#include "base/http_server/http_server.h"

bool gzip_is_accepted(const struct http_exchange *exchange);
/* Fills `out`, which must be empty. False, with `out` left so, if the data is too short to gain. */
bool gzip_compress(const void *data, size_t length, struct text *out);
