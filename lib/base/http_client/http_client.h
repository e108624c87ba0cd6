/* A blocking HTTP client on libcurl that keeps its connections. One thread uses a client at a time. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/error.h"
#include "base/text.h"

struct http_client;

struct http_call {
    const char *method; /* NULL is GET. */
    const char *url;
    const char *const *headers; /* "Name: value" lines ending with NULL, or NULL. */
    const char *body;           /* NULL for none. */
    int64_t timeout_ms;         /* For the whole call; required. */
    bool direct;                /* Ignore proxy variables: for loopback and pod addresses. */
};

struct http_reply {
    long status;
    struct text body;
};

struct http_client *http_client_new(void);
void http_client_free(struct http_client *client); /* Accepts NULL. */

/* LS_OK for a reply of any status, and the caller frees reply->body. LS_RETRY when none came. */
LS_MUST_USE ls_status http_client_call(struct http_client *client, const struct http_call *call,
                                       struct http_reply *reply, struct ls_error *err);
