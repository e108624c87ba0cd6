#include "worker/sync/server/channel.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/memory.h"

enum {
    RECEIVE_BYTES = 16 << 10, /* The least room that a receive is given. */
    BATCH_BYTES = 64 << 10,   /* More than this is not held back. */
    KEPT_BYTES = 4 << 20,     /* A larger queue is freed once it is empty. */
    MOST_PIECES = 256,
};

static size_t queue_length(const struct byte_queue *queue)
{
    return queue->end - queue->begin;
}

/* Makes room for `bytes` more, and returns where they go. */
static void *queue_reserve(struct byte_queue *queue, size_t bytes)
{
    size_t length = queue_length(queue);
    /* Frames are made of floats and stay aligned for them, even if a send has ended inside one. */
    size_t skew = queue->begin % sizeof(float);
    if (queue->end + bytes > queue->capacity && queue->begin >= length + sizeof(float)) {
        memmove(queue->bytes + skew, queue->bytes + queue->begin, length);
        queue->begin = skew;
        queue->end = skew + length;
    }
    if (!queue->bytes || queue->end + bytes > queue->capacity) {
        queue->capacity = LS_MAX(queue->end + bytes, queue->capacity + queue->capacity / 2);
        queue->bytes = memory_resize(queue->bytes, queue->capacity, 1);
    }
    return queue->bytes + queue->end;
}

static void queue_add(struct byte_queue *queue, const void *bytes, size_t length)
{
    memcpy(queue_reserve(queue, length), bytes, length);
    queue->end += length;
}

static void queue_clear(struct byte_queue *queue)
{
    queue->begin = queue->end = 0;
    if (queue->capacity > KEPT_BYTES) {
        free(queue->bytes);
        *queue = (struct byte_queue){ 0 };
    }
}

static int watch(struct channel *channel, int operation)
{
    struct epoll_event event = { EPOLLIN | (channel->clogged ? EPOLLOUT : 0), { .ptr = channel } };
    return epoll_ctl(channel->poller, operation, channel->fd, &event);
}

ls_status channel_start(struct channel *channel, struct ls_error *err)
{
    pthread_mutex_init(&channel->lock, NULL);
    if (channel->fd >= 0 && watch(channel, EPOLL_CTL_ADD) != 0)
        return ls_fail(err, LS_IO, "watch the connection to rank %d: %m", channel->peer);
    return LS_OK;
}

void channel_close(struct channel *channel)
{
    if (channel->fd >= 0)
        close(channel->fd);
    pthread_mutex_destroy(&channel->lock);
    free(channel->in.bytes);
    free(channel->out.bytes);
}

/* Offers the socket the queue, and then the rows from `first` on. Returns how many of their bytes it took. */
static size_t offer(struct channel *channel, const struct rows *rows, size_t first)
{
    struct byte_queue *out = &channel->out;
    struct iovec pieces[1 + MOST_PIECES];
    struct msghdr message = { .msg_iov = pieces };
    size_t queued = queue_length(out);
    if (queued)
        pieces[message.msg_iovlen++] = (struct iovec){ out->bytes + out->begin, queued };
    for (size_t i = first; i < LS_MIN(rows->count, first + MOST_PIECES); i++)
        pieces[message.msg_iovlen++] =
            (struct iovec){ (void *)rows_at(rows, i), rows->width * sizeof(float) };
    ssize_t sent = message.msg_iovlen ? sendmsg(channel->fd, &message, MSG_NOSIGNAL) : 0;
    if (sent < 0) {
        channel->broken |= errno != EAGAIN && errno != EINTR;
        return 0;
    }
    size_t from_queue = LS_MIN(queued, (size_t)sent);
    out->begin += from_queue;
    return (size_t)sent - from_queue;
}

/* Sends rows from where they lie for as long as the socket takes them, and queues the rest. */
static void send_in_place(struct channel *channel, const struct rows *rows)
{
    size_t row_bytes = rows->width * sizeof(float), sent = 0;
    for (size_t first = 0; first < rows->count && sent == first * row_bytes; first += MOST_PIECES)
        sent += offer(channel, rows, first);
    if (sent)
        channel->out.begin = channel->out.end = sent % sizeof(float);
    for (size_t i = sent / row_bytes, skipped = sent % row_bytes; i < rows->count; i++, skipped = 0)
        queue_add(&channel->out, (const char *)rows_at(rows, i) + skipped, row_bytes - skipped);
}

/* After an offer: leaves what remains to the server's thread. */
static void settle(struct channel *channel)
{
    if (channel->broken || !queue_length(&channel->out))
        queue_clear(&channel->out);
    if (channel->clogged != (queue_length(&channel->out) > 0)) {
        channel->clogged = !channel->clogged;
        watch(channel, EPOLL_CTL_MOD);
    }
}

static void send_queue(struct channel *channel)
{
    if (!channel->broken)
        offer(channel, &(struct rows){ 0 }, 0);
    settle(channel);
}

static void write_frame(struct channel *channel, const struct frame *frame, bool more)
{
    struct frame_header header = frame->header;
    size_t slot_bytes = frame->slots ? header.count * sizeof(uint32_t) : 0;
    size_t row_bytes = frame->rows.count * frame->rows.width * sizeof(float);
    header.body_bytes = slot_bytes + row_bytes;
    queue_add(&channel->out, &header, sizeof header);
    if (slot_bytes)
        queue_add(&channel->out, frame->slots, slot_bytes);
    bool waits = channel->clogged || (more && queue_length(&channel->out) + row_bytes <= BATCH_BYTES);
    if (!waits && row_bytes && rows_are_wide(&frame->rows)) {
        send_in_place(channel, &frame->rows);
        settle(channel);
        return;
    }
    rows_copy(&frame->rows, queue_reserve(&channel->out, row_bytes), NULL);
    channel->out.end += row_bytes;
    if (!waits)
        send_queue(channel);
}

static void unlock(struct channel *channel)
{
    atomic_store(&channel->backlog_bytes, queue_length(&channel->out));
    pthread_mutex_unlock(&channel->lock);
}

void channel_send(struct channel *channel, const struct frame *frame, bool more)
{
    pthread_mutex_lock(&channel->lock);
    if (!channel->broken)
        write_frame(channel, frame, more);
    unlock(channel);
}

void channel_flush(struct channel *channel)
{
    pthread_mutex_lock(&channel->lock);
    send_queue(channel);
    unlock(channel);
}

bool channel_receive(struct channel *channel)
{
    struct byte_queue *in = &channel->in;
    void *room = queue_reserve(in, RECEIVE_BYTES);
    ssize_t received = recv(channel->fd, room, in->capacity - in->end, 0);
    if (received > 0)
        in->end += (size_t)received;
    return received > 0 || (received < 0 && (errno == EAGAIN || errno == EINTR));
}

ls_status channel_next(struct channel *channel, const struct layout *layout, struct frame *out,
                       struct ls_error *err)
{
    struct byte_queue *in = &channel->in;
    if (!queue_length(in)) {
        queue_clear(in);
        return LS_RETRY;
    }
    ls_status rc = frame_parse(layout, channel->peer, in->bytes + in->begin, queue_length(in), out, err);
    if (rc != LS_OK)
        return rc;
    in->begin += sizeof out->header + out->header.body_bytes;
    if (frame_is_answer(out) == channel->serves)
        return ls_fail(err, LS_INVALID, "a frame came on the wrong connection");
    return LS_OK;
}

void channel_abandon(struct channel *channel)
{
    pthread_mutex_lock(&channel->lock);
    channel->broken = true;
    settle(channel);
    watch(channel, EPOLL_CTL_DEL);
    unlock(channel);
}
