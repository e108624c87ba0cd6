/* An HTTP/1.1 server on libwebsockets. One thread serves every listener, so a handler must not block. */
#pragma once

#include "base/json.h"

struct http_server;
/* One request and its reply. */
struct http_exchange;

struct http_route {
    const char *method, *path; /* The path must match exactly; a query string is ignored. */
    /* Is called with the whole body, and must reply. */
    void (*handle)(void *context, struct http_exchange *exchange);
};

struct http_listener {
    const char *address;             /* Numeric. NULL is every address, IPv4 and IPv6. */
    int port;                        /* 0 lets the kernel choose. */
    const struct http_route *routes; /* Ends with { 0 }. Borrowed, like the context. */
    void *context;
    size_t most_body_bytes;
    int most_connections; /* Further ones are closed, so that one listener cannot starve another. */
};

LS_MUST_USE ls_status http_server_new(struct http_server **out, struct ls_error *err);
/* Only before http_server_start. *port is the one that was bound. */
LS_MUST_USE ls_status http_server_listen(struct http_server *server, const struct http_listener *listener,
                                         int *port, struct ls_error *err);
/* Serves on a new thread, which inherits the caller's signal mask. */
LS_MUST_USE ls_status http_server_start(struct http_server *server, struct ls_error *err);
/* Stops that thread and closes every connection. Accepts NULL. */
void http_server_free(struct http_server *server);

/* Borrowed until the reply. */
const struct text *http_exchange_body(const struct http_exchange *exchange);
/* `name` is in lower case. The caller frees the result, which is NULL if the header is absent or empty. */
char *http_exchange_header(const struct http_exchange *exchange, const char *name);

/* Each copies what it is given. A refusal's body is {"error": message}. */
void http_reply(struct http_exchange *exchange, int status, const char *type, const void *body,
                size_t length);
void http_reply_json(struct http_exchange *exchange, int status, const cJSON *body);
void http_refuse(struct http_exchange *exchange, int status, const char *format, ...) LS_PRINTF(3);
