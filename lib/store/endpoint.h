/* Where a connection led, for clients that cannot read libpq's settings. */
#pragma once

#include "store/store.h"

struct store_endpoint {
    char host[256], port[8], database[64];
    const char *tls; /* disable, require, verify-ca or verify-full: what libpq made of the URL's sslmode. */
};

/* Connects if need be. Of several hosts, it gives the one that answered. */
LS_MUST_USE ls_status store_endpoint(struct store *store, bool has_authority, struct store_endpoint *out,
                                     struct ls_error *err);
