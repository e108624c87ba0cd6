/* Frames over one socket. Any thread sends, straight into the socket, and never blocks: what does not fit is
 * queued for the server's thread, which alone receives. */
#pragma once

#include <pthread.h>

#include "worker/sync/server/frame.h"

struct byte_queue {
    char *bytes;
    size_t begin, end, capacity;
};

struct channel {
    int fd, poller;
    int peer;
    bool serves; /* Requests come in and answers go out, or else the reverse. */
    struct byte_queue in;
    atomic_size_t backlog_bytes;

    pthread_mutex_t lock; /* For the rest. No other lock is taken under it. */
    struct byte_queue out;
    bool clogged; /* The poller watches for room. */
    bool broken;  /* What is sent is dropped. The peer's loss is noticed by receiving. */
};

/* The owner sets the first four fields and zeroes the rest. The channel takes the socket, also on failure. */
LS_MUST_USE ls_status channel_start(struct channel *channel, struct ls_error *err);
void channel_close(struct channel *channel);

/* Nothing of `frame` is used afterwards. With `more`, a small one may wait for the next send or flush. */
void channel_send(struct channel *channel, const struct frame *frame, bool more);
void channel_flush(struct channel *channel);

/* Takes in what has come. False once the peer has hung up. */
bool channel_receive(struct channel *channel);
/* As frame_parse. The frame lasts until the next call. */
LS_MUST_USE ls_status channel_next(struct channel *channel, const struct layout *layout, struct frame *out,
                                   struct ls_error *err);
/* Nothing more is received or sent. */
void channel_abandon(struct channel *channel);
