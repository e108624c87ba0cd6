/* A reply that another thread gives, whole or piece by piece, or the messages of a WebSocket. One thread uses
 * a stream at a time. It stays valid until that thread ends it, even if the client or the server is gone. */
#pragma once

#include "base/http_server/http_server.h"

struct http_stream;

/* In place of a reply; for a route with `websocket`, it accepts the upgrade. The headers that were added are
 * kept. A reply's connection is closed if it takes nothing, or is given nothing, for 30 s. */
struct http_stream *http_stream_open(struct http_exchange *exchange);
void http_stream_add_header(struct http_stream *stream, const char *name, const char *value);

/* Gives the whole reply, and ends the stream. */
void http_stream_reply(struct http_stream *stream, int status, const char *type, const void *body,
                       size_t length);

/* Starts a reply of unknown length. Not for a WebSocket. */
void http_stream_begin(struct http_stream *stream, int status, const char *type);
/* Queues a copy of a piece of that reply, or of one text message. Never blocks. */
void http_stream_send(struct http_stream *stream, const void *data, size_t length);
/* Blocks until at most `most_bytes` are queued. False if the client is gone. */
bool http_stream_wait(struct http_stream *stream, size_t most_bytes);
/* Unless `complete`, the connection is cut, so that the client cannot take a part for the whole. */
void http_stream_end(struct http_stream *stream, bool complete);

bool http_stream_is_gone(struct http_stream *stream);
/* The bytes that are queued: for this client, and for all clients of its server. */
size_t http_stream_backlog(struct http_stream *stream);
size_t http_stream_server_backlog(const struct http_stream *stream);
