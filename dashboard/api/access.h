/* Who may ask: the checks of Host, Origin and the token. */
#pragma once

#include "base/http_server/http_server.h"
#include "dashboard/api/server.h"

/* Against DNS rebinding and other sites' pages. On false it has refused the request. */
bool access_admit_site(const struct api_settings *settings, struct http_exchange *exchange);

/* Whether the request has the token or its cookie, or needs neither. */
bool access_is_authenticated(const struct api_settings *settings, const struct http_exchange *exchange);
/* The same. On false it has refused the request. */
bool access_admit_client(const struct api_settings *settings, struct http_exchange *exchange);

/* Adds the cookie to the reply, if there is a token. */
void access_grant_cookie(const struct api_settings *settings, struct http_exchange *exchange);
