#include "worker/sync/server/owner.h"

#include <inttypes.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "worker/sync/server/ledger.h"

struct owner {
    const struct layout *layout;
    owner_answer *answer;
    void *context;

    pthread_mutex_t lock; /* For the rest. */
    struct store store;
    struct ledger *ledger; /* Only if it is synchronous. */
    struct frame_list waiting;
    struct frame_list *queues; /* By rank: a read that waits for other ranks, and what came after it. */
    server_handler *handler;
    void *handler_context;
    int64_t complete;         /* The least of the clocks. */
    _Atomic int64_t clocks[]; /* By rank. */
};

ls_status owner_open(const struct layout *layout, const struct server_config *config, owner_answer *answer,
                     void *context, struct owner **out, struct ls_error *err)
{
    struct owner *owner = memory_new(1, sizeof *owner + (size_t)layout->ranks * sizeof *owner->clocks);
    owner->layout = layout;
    owner->answer = answer;
    owner->queues = memory_new((size_t)layout->ranks, sizeof *owner->queues);
    owner->context = context;
    owner->complete = config->first_clock;
    for (int rank = 0; rank < layout->ranks; rank++)
        atomic_init(&owner->clocks[rank], config->first_clock);
    pthread_mutex_init(&owner->lock, NULL);
    ls_status rc = store_open(&owner->store, layout, config->ticks, err);
    if (rc != LS_OK) {
        owner_close(owner);
        return rc;
    }
    owner->ledger = config->synchronous ? ledger_new(&owner->store) : NULL;
    *out = owner;
    return LS_OK;
}

void owner_close(struct owner *owner)
{
    if (!owner)
        return;
    frame_list_free(&owner->waiting);
    for (int rank = 0; rank < owner->layout->ranks; rank++)
        frame_list_free(&owner->queues[rank]);
    free(owner->queues);
    ledger_free(owner->ledger);
    store_close(&owner->store);
    pthread_mutex_destroy(&owner->lock);
    free(owner);
}

/* False if the request has to wait. */
static bool try_to_answer(struct owner *owner, int client, const struct frame *request)
{
    _Alignas(8) unsigned char question[SERVER_CALL_BYTES], reply[SERVER_CALL_BYTES];
    struct frame answer = { .header = request->header };
    answer.header.clock = owner->complete;
    if (request->header.kind == FRAME_READ) {
        if (request->header.clock > owner->complete)
            return false;
        answer.header.kind = FRAME_ROWS;
        answer.rows = store_rows(&owner->store, request);
    } else if (request->header.kind == FRAME_CALL) {
        if (!owner->handler)
            return false;
        memcpy(question, request->rows.base, sizeof question);
        memset(reply, 0, sizeof reply);
        owner->handler(owner->handler_context, client, question, reply);
        answer.header.kind = FRAME_REPLY;
        answer.rows = frame_message(reply);
    } else {
        answer.header.kind = FRAME_PONG;
    }
    owner->answer(owner->context, client, &answer);
    return true;
}

static void answer_waiting(struct owner *owner)
{
    struct frame_list still = { 0 };
    for (struct kept_frame *kept; (kept = frame_list_take(&owner->waiting));)
        if (try_to_answer(owner, kept->sender, &kept->frame))
            free(kept);
        else
            frame_list_add(&still, kept);
    owner->waiting = still;
}

static void advance(struct owner *owner, int client, int64_t clock)
{
    if (clock > atomic_load(&owner->clocks[client]))
        atomic_store(&owner->clocks[client], clock);
    if (owner_laggard(owner, clock) >= 0)
        clock = atomic_load(&owner->clocks[owner_laggard(owner, clock)]);
    if (clock <= owner->complete)
        return;
    owner->complete = clock;
    if (owner->ledger)
        ledger_apply_held(owner->ledger, clock);
    answer_waiting(owner);
}

static ls_status take_push(struct owner *owner, int client, const struct frame *push, struct ls_error *err)
{
    bool has_changes = push->header.whole_records;
    if (has_changes && (owner->ledger || !owner->layout->tables[push->header.table].merge))
        return ls_fail(err, LS_INVALID, "table %d takes no changes", push->header.table);
    if (has_changes)
        store_merge(&owner->store, push);
    else if (!owner->ledger)
        store_apply(&owner->store, push);
    else if (push->header.clock >= atomic_load(&owner->clocks[client]))
        ledger_hold(owner->ledger, client, push);
    else
        return ls_fail(err, LS_INVALID, "a push is for clock %" PRId64 ", which rank %d has passed",
                       push->header.clock, client);
    return LS_OK;
}

static ls_status carry_out(struct owner *owner, int client, const struct frame *request, struct ls_error *err)
{
    if (request->header.kind == FRAME_PUSH)
        return take_push(owner, client, request, err);
    if (request->header.kind == FRAME_ADVANCE)
        advance(owner, client, request->header.clock);
    else if (!try_to_answer(owner, client, request))
        frame_list_add(&owner->waiting, frame_keep(request, client));
    return LS_OK;
}

/* Such a read may hold up its rank's later requests: the rank that is furthest behind never has one. */
static bool waits_for_others(const struct owner *owner, int client, const struct frame_header *request)
{
    return !owner->ledger && request->kind == FRAME_READ && request->clock > owner->complete &&
           request->clock <= atomic_load(&owner->clocks[client]);
}

/* An advance that comes out of one queue may open others. */
static ls_status work_off_queues(struct owner *owner, struct ls_error *err)
{
    ls_status rc = LS_OK;
    for (int64_t seen = INT64_MIN; seen < owner->complete;) {
        seen = owner->complete;
        for (int client = 0; client < owner->layout->ranks; client++) {
            struct frame_list *queue = &owner->queues[client];
            while (rc == LS_OK && queue->first &&
                   !waits_for_others(owner, client, &queue->first->frame.header)) {
                struct kept_frame *kept = frame_list_take(queue);
                rc = carry_out(owner, client, &kept->frame, err);
                free(kept);
            }
        }
    }
    return rc;
}

ls_status owner_take(struct owner *owner, int client, const struct frame *request, struct ls_error *err)
{
    ls_status rc = LS_OK;
    bool overtakes = request->header.kind == FRAME_PING || request->header.kind == FRAME_CALL;
    pthread_mutex_lock(&owner->lock);
    int64_t before = owner->complete;
    if (!overtakes && (owner->queues[client].first || waits_for_others(owner, client, &request->header)))
        frame_list_add(&owner->queues[client], frame_keep(request, client));
    else
        rc = carry_out(owner, client, request, err);
    if (rc == LS_OK && owner->complete > before)
        rc = work_off_queues(owner, err);
    pthread_mutex_unlock(&owner->lock);
    return rc;
}

void owner_await_idle(struct owner *owner)
{
    pthread_mutex_lock(&owner->lock);
    pthread_mutex_unlock(&owner->lock);
}

void owner_set_handler(struct owner *owner, server_handler *handler, void *context)
{
    pthread_mutex_lock(&owner->lock);
    owner->handler = handler;
    owner->handler_context = context;
    answer_waiting(owner);
    pthread_mutex_unlock(&owner->lock);
}

float *owner_record(struct owner *owner, size_t table, size_t slot)
{
    return store_record(&owner->store, table, slot);
}

/* Of equals, this rank comes last: it cannot be late for itself. */
int owner_laggard(const struct owner *owner, int64_t clock)
{
    int laggard = -1;
    for (int i = 1; i <= owner->layout->ranks; i++) {
        int rank = (owner->layout->rank + i) % owner->layout->ranks;
        int64_t reached = atomic_load(&owner->clocks[rank]);
        if (reached < clock) {
            laggard = rank;
            clock = reached;
        }
    }
    return laggard;
}
