/* Requests that are under way, and their answers. */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "worker/sync/server/inside.h"

static struct server_pending *add_pending(struct server *server)
{
    size_t ranks = (size_t)server->layout.ranks;
    struct server_pending *pending = memory_new(1, sizeof *pending);
    pending->awaited = memory_new(ranks, sizeof *pending->awaited);
    pending->starts = memory_new(ranks + 2, sizeof *pending->starts);
    pending->asked.id = server->pending_count++;
    server->pendings =
        memory_resize(server->pendings, server->pending_count, sizeof(struct server_pending *));
    return server->pendings[pending->asked.id] = pending;
}

struct server_pending *pending_take(struct server *server, struct frame_header asked)
{
    pthread_mutex_lock(&server->lock);
    struct server_pending *pending = server->idle ? server->idle : add_pending(server);
    server->idle = pending->next_idle;
    asked.id = pending->asked.id;
    pending->asked = asked;
    pending->complete = INT64_MAX;
    pthread_mutex_unlock(&server->lock);
    return pending;
}

/* One that is still awaited is not used again, since its answers may yet come. */
void pending_release(struct server *server, struct server_pending *pending)
{
    pthread_mutex_lock(&server->lock);
    if (!atomic_load(&pending->missing)) {
        pending->next_idle = server->idle;
        server->idle = pending;
    }
    pthread_mutex_unlock(&server->lock);
}

void pending_free_all(struct server *server)
{
    for (uint32_t id = 0; id < server->pending_count; id++) {
        struct server_pending *pending = server->pendings[id];
        free(pending->awaited);
        free(pending->starts);
        free(pending->slots);
        free(pending->places);
        free(pending);
    }
    free(server->pendings);
}

static ls_status check_keys(const struct layout *layout, size_t table, const uint32_t *keys, size_t count,
                            struct ls_error *err)
{
    uint32_t highest = 0;
    for (size_t i = 0; i < count; i++)
        highest = LS_MAX(highest, keys[i]);
    if (count && highest >= layout->tables[table].rows)
        return ls_fail(err, LS_INVALID, "table %zu has no key %" PRIu32, table, highest);
    return LS_OK;
}

ls_status pending_split(const struct layout *layout, struct server_pending *pending, const uint32_t *keys,
                        size_t count, struct ls_error *err)
{
    size_t table = pending->asked.table, *starts = pending->starts;
    uint32_t ranks = (uint32_t)layout->ranks;
    ls_status rc = check_keys(layout, table, keys, count, err);
    if (rc != LS_OK)
        return rc;
    if (count >= pending->capacity) {
        pending->capacity = count + count / 4 + 1;
        pending->slots = memory_resize(pending->slots, pending->capacity, sizeof *pending->slots);
        pending->places = memory_resize(pending->places, pending->capacity, sizeof *pending->places);
    }
    /* A counting sort. The counts lie two places on, so that filling moves each start to its own place. */
    memset(starts, 0, (ranks + 2) * sizeof *starts);
    for (size_t i = 0; i < count; i++)
        starts[keys[i] % ranks + 2]++;
    for (uint32_t rank = 0; rank < ranks; rank++) {
        if (starts[rank + 2] > layout_slots(layout, table, (int)rank))
            return ls_fail(err, LS_INVALID, "a key of table %zu is named twice", table);
        starts[rank + 2] += starts[rank + 1];
    }
    for (size_t i = 0; i < count; i++) {
        uint32_t slot = keys[i] / ranks;
        size_t at = starts[keys[i] % ranks + 1]++;
        pending->slots[at] = slot;
        pending->places[at] = (uint32_t)i;
    }
    return LS_OK;
}

void pending_await(struct server *server, struct server_pending *pending, int rank)
{
    int missing = 0;
    pthread_mutex_lock(&server->lock);
    for (int other = 0; other < server->layout.ranks; other++) {
        pending->awaited[other] = rank == AWAIT_OWNERS  ? pending->starts[other + 1] > pending->starts[other]
                                  : rank == AWAIT_PEERS ? other != server->layout.rank
                                                        : other == rank;
        missing += pending->awaited[other];
    }
    atomic_store(&pending->missing, missing);
    pthread_mutex_unlock(&server->lock);
}

int pending_first_awaited(const struct server *server, const struct server_pending *pending)
{
    for (int rank = 0; rank < server->layout.ranks; rank++)
        if (pending->awaited[rank])
            return rank;
    return -1;
}

static bool fits(const struct server_pending *pending, int rank, const struct frame_header *answer)
{
    const struct frame_header *asked = &pending->asked;
    if (!pending->awaited[rank])
        return false;
    if (asked->kind != FRAME_READ)
        return answer->kind == (asked->kind == FRAME_CALL ? FRAME_REPLY : FRAME_PONG);
    return answer->kind == FRAME_ROWS && answer->table == asked->table &&
           answer->whole_records == asked->whole_records && answer->clock >= asked->clock &&
           answer->count == pending->starts[rank + 1] - pending->starts[rank];
}

/* Returns whether it was the last. */
static bool deliver(struct server_pending *pending, int rank, const struct frame *answer)
{
    if (answer->header.kind == FRAME_ROWS)
        rows_copy(&answer->rows, pending->out, pending->places + pending->starts[rank]);
    else if (answer->header.kind == FRAME_REPLY)
        rows_copy(&answer->rows, pending->out, NULL);
    pending->complete = LS_MIN(pending->complete, answer->header.clock);
    pending->awaited[rank] = false;
    return atomic_fetch_sub(&pending->missing, 1) == 1;
}

ls_status pending_take_answer(struct server *server, int rank, const struct frame *answer,
                              struct ls_error *err)
{
    uint32_t id = answer->header.id;
    pthread_mutex_lock(&server->lock);
    bool asked = id < server->pending_count && fits(server->pendings[id], rank, &answer->header);
    bool done = asked && !atomic_load(&server->failed) && deliver(server->pendings[id], rank, answer);
    pthread_mutex_unlock(&server->lock);
    if (done)
        pthread_cond_broadcast(&server->changed);
    return asked ? LS_OK : ls_fail(err, LS_INVALID, "an answer fits no request");
}
