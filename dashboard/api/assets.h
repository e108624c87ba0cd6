/* What is built into the program: the page's files and the API's description. */
#pragma once

#include "base/http_server/http_server.h"

#define ASSET_DESCRIPTION "openapi.json"

struct assets;

LS_MUST_USE ls_status assets_new(struct assets **out, struct ls_error *err);
void assets_free(struct assets *assets); /* Accepts NULL. */

/* Replies with that file, or refuses. */
void assets_reply(const struct assets *assets, const char *name, struct http_exchange *exchange);
