#include "base/http_server/stream.h"

#include <errno.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "base/http_server/exchange.h"
#include "base/memory.h"

/* libwebsockets copies whatever the socket does not take, so it is given a slice at a time. */
enum { SLICE_BYTES = 64 << 10, STALL_SECONDS = 30, CHECK_US = 50000 };

enum sequel { MORE_FOLLOWS, REPLY_ENDS, CONNECTION_ENDS };

struct piece {
    struct text bytes; /* After LWS_PRE bytes for libwebsockets. */
    size_t sent;
    enum sequel sequel;
    struct piece *next;
};

struct http_stream {
    atomic_int holders; /* Its writer, its connection, and the mailbox while it waits there. */
    struct mailbox *mailbox;
    struct mailbox_call call;
    struct text headers;
    bool websocket, head_only, chunked, closing;
    struct lws *connection; /* For the server's thread, like `pipelined`. */
    bool pipelined;

    pthread_mutex_t lock; /* For what follows. */
    pthread_cond_t drained;
    struct piece *first, *last;
    size_t backlog;
    bool gone, called;
};

static void release(struct http_stream *stream)
{
    if (--stream->holders > 0)
        return;
    pthread_mutex_destroy(&stream->lock);
    pthread_cond_destroy(&stream->drained);
    text_free(&stream->headers);
    free(stream);
}

static void ask_to_write(void *context)
{
    struct http_stream *stream = context;
    pthread_mutex_lock(&stream->lock);
    stream->called = false;
    pthread_mutex_unlock(&stream->lock);
    if (stream->connection)
        lws_callback_on_writable(stream->connection);
    release(stream);
}

struct http_stream *http_stream_open(struct http_exchange *exchange)
{
    struct http_stream *stream = exchange->stream = memory_new(1, sizeof *stream);
    char *version = exchange_known_header(exchange->connection, WSI_TOKEN_HTTP);
    *stream = (struct http_stream){
        .holders = 2,
        .mailbox = mailbox_hold(lws_context_user(lws_get_context(exchange->connection))),
        .call = { .run = ask_to_write, .context = stream },
        .headers = exchange->headers,
        .websocket = exchange->upgrading,
        .head_only = exchange->head_only,
        .closing = text_equal(version, "HTTP/1.0"), /* It knows no chunks. */
        .connection = exchange->connection,
    };
    free(version);
    exchange->headers = (struct text){ 0 };
    pthread_mutex_init(&stream->lock, NULL);
    pthread_cond_init(&stream->drained, NULL);
    if (!stream->websocket) {
        lws_set_timeout(stream->connection, PENDING_TIMEOUT_HTTP_CONTENT, STALL_SECONDS);
        lws_set_timer_usecs(stream->connection, CHECK_US);
    }
    return stream;
}

void http_stream_add_header(struct http_stream *stream, const char *name, const char *value)
{
    text_printf(&stream->headers, "%s: %s\r\n", name, value);
}

static struct piece *piece_new(enum sequel sequel)
{
    static const char headroom[LWS_PRE];
    struct piece *piece = memory_new(1, sizeof *piece);
    text_append(&piece->bytes, headroom, sizeof headroom);
    piece->sent = sizeof headroom;
    piece->sequel = sequel;
    return piece;
}

static void piece_free(struct piece *piece)
{
    text_free(&piece->bytes);
    free(piece);
}

static void enqueue(struct http_stream *stream, struct piece *piece)
{
    pthread_mutex_lock(&stream->lock);
    bool gone = stream->gone, calls = !gone && !stream->called;
    if (!gone) {
        *(stream->first ? &stream->last->next : &stream->first) = piece;
        stream->last = piece;
        stream->backlog += piece->bytes.length;
        *mailbox_backlog(stream->mailbox) += piece->bytes.length;
        stream->called = true;
    }
    pthread_mutex_unlock(&stream->lock);
    if (gone)
        piece_free(piece);
    if (calls) {
        stream->holders++;
        mailbox_post(stream->mailbox, &stream->call);
    }
}

static void finish(struct http_stream *stream, struct piece *piece)
{
    enqueue(stream, piece);
    mailbox_release(stream->mailbox);
    release(stream);
}

static void add_head(struct http_stream *stream, struct piece *piece, int status, const char *type)
{
    exchange_add_head(&piece->bytes, status, type, &stream->headers, stream->closing);
}

void http_stream_reply(struct http_stream *stream, int status, const char *type, const void *body,
                       size_t length)
{
    struct piece *piece = piece_new(stream->closing ? CONNECTION_ENDS : REPLY_ENDS);
    text_printf(&stream->headers, "Content-Length: %zu\r\n", length);
    add_head(stream, piece, status, type);
    text_append(&piece->bytes, body, stream->head_only ? 0 : length);
    finish(stream, piece);
}

void http_stream_begin(struct http_stream *stream, int status, const char *type)
{
    struct piece *piece = piece_new(stream->head_only ? REPLY_ENDS : MORE_FOLLOWS);
    stream->chunked = !stream->closing;
    if (stream->chunked)
        http_stream_add_header(stream, "Transfer-Encoding", "chunked");
    add_head(stream, piece, status, type);
    enqueue(stream, piece);
}

void http_stream_send(struct http_stream *stream, const void *data, size_t length)
{
    if (length == 0) /* An empty chunk would end the reply. */
        return;
    struct piece *piece = piece_new(MORE_FOLLOWS);
    if (stream->chunked)
        text_printf(&piece->bytes, "%zx\r\n", length);
    text_append(&piece->bytes, data, length);
    text_add(&piece->bytes, stream->chunked ? "\r\n" : "");
    enqueue(stream, piece);
}

void http_stream_end(struct http_stream *stream, bool complete)
{
    struct piece *piece = piece_new(complete && stream->chunked ? REPLY_ENDS : CONNECTION_ENDS);
    text_add(&piece->bytes, piece->sequel == REPLY_ENDS ? "0\r\n\r\n" : "");
    finish(stream, piece);
}

bool http_stream_wait(struct http_stream *stream, size_t most_bytes)
{
    pthread_mutex_lock(&stream->lock);
    while (stream->backlog > most_bytes) /* The connection's timeout bounds this. */
        pthread_cond_wait(&stream->drained, &stream->lock);
    bool gone = stream->gone;
    pthread_mutex_unlock(&stream->lock);
    return !gone;
}

bool http_stream_is_gone(struct http_stream *stream)
{
    return !http_stream_wait(stream, SIZE_MAX);
}

size_t http_stream_backlog(struct http_stream *stream)
{
    pthread_mutex_lock(&stream->lock);
    size_t backlog = stream->backlog;
    pthread_mutex_unlock(&stream->lock);
    return backlog;
}

size_t http_stream_server_backlog(const struct http_stream *stream)
{
    return *mailbox_backlog(stream->mailbox);
}

/* With the lock held. */
static void drop_first(struct http_stream *stream)
{
    struct piece *piece = stream->first;
    stream->first = piece->next;
    stream->backlog -= piece->bytes.length;
    *mailbox_backlog(stream->mailbox) -= piece->bytes.length;
    piece_free(piece);
    pthread_cond_signal(&stream->drained);
}

void stream_detach(struct http_stream *stream)
{
    stream->connection = NULL;
    pthread_mutex_lock(&stream->lock);
    stream->gone = true;
    while (stream->first)
        drop_first(stream);
    pthread_mutex_unlock(&stream->lock);
    release(stream);
}

/* libwebsockets does not read while a reply is due, so it would neither see the client leave nor stop waking
 * for what the client sent. A request that came meanwhile is dropped; the closing tells the client to repeat
 * it. */
int stream_check(struct http_stream *stream)
{
    char dropped[4096];
    ssize_t length = recv(lws_get_socket_fd(stream->connection), dropped, sizeof dropped, MSG_DONTWAIT);
    if (length == 0 || (length < 0 && errno != EAGAIN && errno != EINTR))
        return -1;
    stream->pipelined |= length > 0;
    lws_set_timer_usecs(stream->connection, CHECK_US);
    return 0;
}

static bool write_slice(struct http_stream *stream, struct piece *piece)
{
    size_t left = piece->bytes.length - piece->sent;
    size_t length = stream->websocket ? left : LS_MIN(left, SLICE_BYTES);
    unsigned char *start = (unsigned char *)piece->bytes.data + piece->sent;
    piece->sent += length;
    if (!stream->websocket)
        lws_set_timeout(stream->connection, PENDING_TIMEOUT_HTTP_CONTENT, STALL_SECONDS);
    else if (piece->sequel == CONNECTION_ENDS)
        lws_close_reason(stream->connection, LWS_CLOSE_STATUS_GOINGAWAY, NULL, 0);
    return length == 0 || lws_write(stream->connection, start, length,
                                    stream->websocket ? LWS_WRITE_TEXT : LWS_WRITE_HTTP) >= 0;
}

int stream_write(struct http_stream *stream, bool *ended)
{
    pthread_mutex_lock(&stream->lock);
    struct piece *piece = stream->first;
    pthread_mutex_unlock(&stream->lock);
    if (!piece)
        return 0;
    if (!write_slice(stream, piece))
        return -1;
    enum sequel sequel = MORE_FOLLOWS;
    pthread_mutex_lock(&stream->lock);
    if (piece->sent == piece->bytes.length) {
        sequel = piece->sequel == REPLY_ENDS && stream->pipelined ? CONNECTION_ENDS : piece->sequel;
        drop_first(stream);
    }
    bool more = stream->first != NULL;
    pthread_mutex_unlock(&stream->lock);
    if (more)
        lws_callback_on_writable(stream->connection);
    *ended = sequel == REPLY_ENDS;
    return sequel == CONNECTION_ENDS ? -1 : 0;
}
