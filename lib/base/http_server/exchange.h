/* Private to the server: the life of a request, as libwebsockets reports it. */
#pragma once

#include <libwebsockets.h>

#include "base/http_server/http_server.h"

/* libwebsockets allocates it zeroed, and may use it for a connection's next request. */
struct http_exchange {
    struct lws *connection;
    const struct http_route *route;
    const char *allowed; /* For a 405: a method that the path does take. */
    char *path;
    struct text body, reply;
    /* From a deferred request to its stand-in and back, while both exist. For the server's thread. */
    struct http_exchange *twin;
    struct mailbox *mailbox;    /* Only a stand-in has one, and it has no connection. */
    struct http_exchange *next; /* In the mailbox. */
    bool head_only, awaits_body, closing;
};

/* Each returns what the protocol's callback must: 0, or -1 to close the connection. */
int exchange_begin(struct http_exchange *exchange, struct lws *connection,
                   const struct http_listener *listener, const char *path);
int exchange_take_body(struct http_exchange *exchange, const void *data, size_t length);
int exchange_end_body(struct http_exchange *exchange, const struct http_listener *listener);
int exchange_write(struct http_exchange *exchange);

void exchange_reset(struct http_exchange *exchange);
/* Passes a stand-in's reply to its request, and frees the stand-in. */
void exchange_settle(struct http_exchange *stand_in);
