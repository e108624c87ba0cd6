/* An HTTP/1.1 server on libwebsockets. One thread serves every listener, so a handler must not block. */
#pragma once

#include "base/json.h"

struct http_server;
/* One request and its reply. */
struct http_exchange;

#define HTTP_WEBSOCKET "WebSocket"

struct http_route {
    /* A NULL method matches any. A path that ends in `*` matches by prefix: an exact path wins, and then the
     * longest prefix. The query string takes no part. The method HTTP_WEBSOCKET takes upgrades, which
     * the handler must refuse or accept (stream.h). */
    const char *method, *path;
    /* Is called with the whole body, and must reply or defer. */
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
/* Sends the deferred replies that have been given, stops that thread and closes every connection. Accepts
 * NULL. */
void http_server_free(struct http_server *server);

/* Borrowed until the reply. The path is percent-decoded, and HEAD is given as GET. */
const char *http_exchange_method(const struct http_exchange *exchange);
const char *http_exchange_path(const struct http_exchange *exchange);
const struct text *http_exchange_body(const struct http_exchange *exchange);
/* False if the URL has an encoded line break. libwebsockets takes what follows that for headers. */
bool http_exchange_is_intact(const struct http_exchange *exchange);
/* `name` is in lower case. The caller frees the result, which is NULL if the header is absent or empty. */
char *http_exchange_header(const struct http_exchange *exchange, const char *name);

/* The first such parameter of the query string, decoded, or NULL. The caller frees it. */
char *http_exchange_query(const struct http_exchange *exchange, const char *name);

/* All of them, as an object of strings in which a name may repeat. The caller deletes it. */
cJSON *http_exchange_queries(const struct http_exchange *exchange);

/* For the reply that follows. The value must not hold a line break. */
void http_add_header(struct http_exchange *exchange, const char *name, const char *value);

/* In place of a reply. The result takes exactly one reply, from any thread, which frees it; it cannot be
 * asked about the request. The reply is dropped if the connection or the server is gone by then. A connection
 * waits for a minute at most. */
struct http_exchange *http_defer(struct http_exchange *exchange);

/* Each copies what it is given. A refusal's body is {"error": message}. */
void http_reply(struct http_exchange *exchange, int status, const char *type, const void *body,
                size_t length);
void http_reply_json(struct http_exchange *exchange, int status, const cJSON *body);
void http_refuse(struct http_exchange *exchange, int status, const char *format, ...) LS_PRINTF(3);
