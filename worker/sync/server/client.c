/* A rank as a client. Its own part of a request goes straight to its owner, after the others are sent. */
#include "worker/sync/server/inside.h"

enum { MOST_BACKLOG_BYTES = 16 << 20 };

static ls_status send_to(struct server *server, int rank, const struct frame *frame, struct ls_error *err)
{
    if (rank == server->layout.rank)
        return owner_take(server->owner, rank, frame, err);
    channel_send(&server->asking[rank], frame, server->gathers_pushes && frame->header.kind == FRAME_PUSH);
    return LS_OK;
}

/* Each rank starts with another peer, and ends with itself. */
static int rank_in_turn(const struct server *server, int turn)
{
    return (server->layout.rank + 1 + turn) % server->layout.ranks;
}

/* Sends each owner its keys, and with `updates` their rows. */
static ls_status send_parts(struct server *server, const struct server_pending *pending, const float *updates,
                            struct ls_error *err)
{
    size_t width = layout_width(&server->layout, pending->asked.table, pending->asked.whole_records);
    ls_status rc = LS_OK;
    for (int turn = 0; turn < server->layout.ranks && rc == LS_OK; turn++) {
        int rank = rank_in_turn(server, turn);
        size_t first = pending->starts[rank], count = pending->starts[rank + 1] - first;
        struct frame frame = { .header = pending->asked, .slots = pending->slots + first };
        frame.header.count = (uint32_t)count;
        if (updates)
            frame.rows = (struct rows){ updates, server->layout.ranks > 1 ? pending->places + first : NULL,
                                        count, width, width };
        if (count)
            rc = send_to(server, rank, &frame, err);
    }
    return rc;
}

static ls_status begin_keyed(struct server *server, struct frame_header header, size_t table,
                             const uint32_t *keys, size_t count, struct server_pending **out,
                             struct ls_error *err)
{
    ls_status rc = wait_check(server, err);
    if (rc != LS_OK)
        return rc;
    if (table >= server->layout.table_count)
        return ls_fail(err, LS_INVALID, "there is no table %zu", table);
    header.table = (uint16_t)table;
    struct server_pending *pending = pending_take(server, header);
    if ((rc = pending_split(&server->layout, pending, keys, count, err)) == LS_OK)
        *out = pending;
    else
        pending_release(server, pending);
    return rc;
}

/* An owner that holds a read for another rank's clock is not the one that is late. */
static int late_for_answers(struct server *server, const void *context)
{
    const struct server_pending *pending = context;
    int silent = pending_first_awaited(server, pending);
    if (silent < 0 || pending->asked.kind != FRAME_READ)
        return silent;
    int laggard = owner_laggard(server->owner, pending->asked.clock);
    return laggard >= 0 ? laggard : silent;
}

static bool is_done(struct server *server, const struct server_pending *pending)
{
    return !pending || !atomic_load(&pending->missing) || atomic_load(&server->failed);
}

/* `complete` may be NULL. */
static ls_status finish(struct server *server, struct server_pending **request, int64_t *complete,
                        struct ls_error *err)
{
    struct server_pending *pending = *request;
    if (!pending)
        return atomic_load(&server->failed) ? wait_check(server, err)
                                            : ls_fail(err, LS_INVALID, "the request is not under way");
    ls_status rc = atomic_load(&pending->missing) ? wait_for(server, late_for_answers, pending, err) : LS_OK;
    if (rc == LS_OK && complete)
        *complete = pending->complete;
    pending_release(server, pending);
    *request = NULL;
    return rc;
}

ls_status server_read_begin(struct server *server, struct server_read *read, struct ls_error *err)
{
    struct frame_header header = { FRAME_READ, .whole_records = read->whole_records, .clock = read->needs };
    struct server_pending *pending = read->pending = NULL;
    ls_status rc = begin_keyed(server, header, read->table, read->keys, read->count, &pending, err);
    if (rc != LS_OK)
        return rc;
    size_t width = layout_width(&server->layout, read->table, read->whole_records);
    server->pulls++;
    server->pulled_rows += read->count;
    server->pulled_bytes += read->count * (sizeof(uint32_t) + width * sizeof(float));
    read->pending = pending;
    pending->out = read->out;
    pending_await(server, pending, read->count ? AWAIT_OWNERS : server->layout.rank);
    if (!read->count) /* It still waits for its clock. */
        return send_to(server, server->layout.rank, &(struct frame){ .header = pending->asked }, err);
    return send_parts(server, pending, NULL, err);
}

bool server_read_is_done(struct server *server, const struct server_read *read)
{
    return is_done(server, read->pending);
}

ls_status server_read_finish(struct server *server, struct server_read *read, struct ls_error *err)
{
    return finish(server, &read->pending, &read->complete, err);
}

static int far_behind(struct server *server, const void *context)
{
    (void)context;
    for (int rank = 0; rank < server->layout.ranks && !server->any_backlog; rank++)
        if (atomic_load(&server->asking[rank].backlog_bytes) > MOST_BACKLOG_BYTES)
            return rank;
    return -1;
}

static ls_status push(struct server *server, struct frame_header header, size_t table, const uint32_t *keys,
                      size_t count, const float *updates, struct ls_error *err)
{
    struct server_pending *pending = NULL;
    ls_status rc = far_behind(server, NULL) >= 0 ? wait_for(server, far_behind, NULL, err) : LS_OK;
    if (rc != LS_OK || (rc = begin_keyed(server, header, table, keys, count, &pending, err)) != LS_OK)
        return rc;
    size_t width = layout_width(&server->layout, table, header.whole_records);
    server->pushes++;
    server->pushed_bytes += count * (sizeof(uint32_t) + width * sizeof(float));
    rc = send_parts(server, pending, updates, err);
    pending_release(server, pending);
    return rc;
}

ls_status server_push(struct server *server, size_t table, int64_t clock, const uint32_t *keys, size_t count,
                      const float *updates, struct ls_error *err)
{
    return push(server, (struct frame_header){ FRAME_PUSH, .clock = clock }, table, keys, count, updates,
                err);
}

ls_status server_push_changes(struct server *server, size_t table, int64_t clock, const uint32_t *keys,
                              size_t count, const float *changes, struct ls_error *err)
{
    struct frame_header header = { FRAME_PUSH, .whole_records = true, .clock = clock };
    return push(server, header, table, keys, count, changes, err);
}

void server_gather_pushes(struct server *server)
{
    server->gathers_pushes = true;
}

ls_status server_advance(struct server *server, int64_t clock, struct ls_error *err)
{
    struct frame frame = { .header = { FRAME_ADVANCE, .clock = clock } };
    ls_status rc = wait_check(server, err);
    for (int turn = 0; turn < server->layout.ranks && rc == LS_OK; turn++)
        rc = send_to(server, rank_in_turn(server, turn), &frame, err);
    return rc;
}

struct server_pending *client_ping(struct server *server)
{
    struct server_pending *ping = pending_take(server, (struct frame_header){ .kind = FRAME_PING });
    pending_await(server, ping, AWAIT_PEERS);
    for (int turn = 0; turn + 1 < server->layout.ranks; turn++)
        channel_send(&server->asking[rank_in_turn(server, turn)], &(struct frame){ .header = ping->asked },
                     false);
    return ping;
}

ls_status server_drain(struct server *server, struct ls_error *err)
{
    ls_status rc = wait_check(server, err);
    if (rc != LS_OK)
        return rc;
    owner_await_idle(server->owner);
    struct server_pending *ping = client_ping(server);
    return finish(server, &ping, NULL, err);
}

ls_status server_call_begin(struct server *server, struct server_call *call, struct ls_error *err)
{
    call->pending = NULL;
    ls_status rc = wait_check(server, err);
    if (rc != LS_OK)
        return rc;
    if (call->rank < 0 || call->rank >= server->layout.ranks)
        return ls_fail(err, LS_INVALID, "there is no rank %d to call", call->rank);
    call->pending = pending_take(server, (struct frame_header){ .kind = FRAME_CALL });
    call->pending->out = (void *)call->answer;
    pending_await(server, call->pending, call->rank);
    struct frame frame = { .header = call->pending->asked, .rows = frame_message(call->question) };
    return send_to(server, call->rank, &frame, err);
}

bool server_call_is_done(struct server *server, const struct server_call *call)
{
    return is_done(server, call->pending);
}

ls_status server_call_finish(struct server *server, struct server_call *call, struct ls_error *err)
{
    return finish(server, &call->pending, NULL, err);
}

struct server_counts server_counts(const struct server *server)
{
    return (struct server_counts){ server->pulls, server->pulled_rows, server->pulled_bytes, server->pushes,
                                   server->pushed_bytes };
}
