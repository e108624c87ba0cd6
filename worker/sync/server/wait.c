/* Waiting for other ranks, and who is to blame when that fails. */
#include "base/clock.h"
#include "worker/sync/server/inside.h"

enum { LOOK_EVERY_MS = 50, PAUSE_MS = 4, INQUIRY_MS = 1000 };

ls_status wait_check(struct server *server, struct ls_error *err)
{
    return atomic_load(&server->failed) ? ls_fail(err, LS_PEER, "%s", server->failure.text) : LS_OK;
}

int server_blamed_rank(const struct server *server)
{
    return atomic_load(&server->failed) ? server->blamed_rank : -1;
}

static void explain(struct server *server, int rank, enum fault fault, const char *detail)
{
    struct ls_error *failure = &server->failure;
    if (rank < 0)
        ls_error_set(failure, "the wait for other ranks was cancelled");
    else if (fault == FAULT_LEFT)
        ls_error_set(failure, "rank %d left while others waited for it", rank);
    else if (fault == FAULT_LATE)
        ls_error_set(failure, "rank %d did not arrive within %g s", rank, (double)server->timeout_ms / 1e3);
    else
        ls_error_set(failure, "rank %d broke the server's protocol%s%s", rank, detail ? ": " : "",
                     detail ? detail : "");
}

/* Without the farewell, the peers would blame this rank when it leaves. */
void wait_give_up(struct server *server, int rank, enum fault fault, const char *detail)
{
    struct frame farewell = { .header = { FRAME_FAREWELL, .id = (uint32_t)rank, .count = fault } };
    pthread_mutex_lock(&server->lock);
    if (!atomic_load(&server->failed)) {
        for (int peer = 0; rank >= 0 && peer < server->layout.ranks; peer++)
            if (peer != server->layout.rank)
                channel_send(&server->asking[peer], &farewell, false);
        explain(server, rank, fault, detail);
        server->blamed_rank = rank;
        server->fault = fault;
        atomic_store(&server->failed, true);
    }
    pthread_mutex_unlock(&server->lock);
    pthread_cond_broadcast(&server->changed);
}

/* Returns what `test` says at the end. */
static int wait_until(struct server *server, wait_test *test, const void *context, int64_t deadline_ms)
{
    pthread_mutex_lock(&server->lock);
    int awaited = test(server, context);
    for (bool in_time = true; in_time && awaited >= 0 && !atomic_load(&server->failed);) {
        in_time = clock_wait_until(&server->changed, &server->lock, deadline_ms);
        awaited = test(server, context);
    }
    pthread_mutex_unlock(&server->lock);
    return awaited;
}

static int first_silent(struct server *server, const void *ping)
{
    return pending_first_awaited(server, ping);
}

/* A late rank may itself be waiting for one that is frozen. Only that one's server does not answer. */
static int find_frozen(struct server *server)
{
    struct server_pending *ping = client_ping(server);
    int frozen = wait_until(server, first_silent, ping, clock_monotonic_ms() + INQUIRY_MS);
    pending_release(server, ping);
    return frozen;
}

int server_find_culprit(struct server *server, const struct collective *gang)
{
    if (collective_blamed_rank(gang) < 0)
        return server_blamed_rank(server);
    bool cancelled = server->signals && atomic_load(&server->signals->cancelled);
    int frozen = cancelled || atomic_load(&server->failed) ? -1 : find_frozen(server);
    if (frozen >= 0)
        wait_give_up(server, frozen, FAULT_LATE, NULL);
    return atomic_load(&server->failed) && server->fault == FAULT_LATE ? server->blamed_rank : -1;
}

static void show_awaited(struct server *server, int rank)
{
    if (server->signals)
        atomic_store(&server->signals->awaited_rank, rank);
}

/* Call it now and then in a long wait. */
static void watch(struct server *server, wait_test *test, const void *context, int64_t began_ms)
{
    if (server->signals && atomic_load(&server->signals->cancelled)) {
        wait_give_up(server, -1, FAULT_LEFT, NULL);
    } else if (clock_monotonic_ms() - began_ms > server->timeout_ms) {
        int frozen = find_frozen(server), late = wait_until(server, test, context, 0);
        if (late >= 0)
            wait_give_up(server, frozen >= 0 ? frozen : late, FAULT_LATE, NULL);
    }
}

ls_status wait_for(struct server *server, wait_test *test, const void *context, struct ls_error *err)
{
    int64_t began_ms = clock_monotonic_ms();
    int awaited = wait_until(server, test, context, began_ms + LOOK_EVERY_MS);
    if (awaited < 0)
        return LS_OK;
    while (awaited >= 0 && !atomic_load(&server->failed)) {
        show_awaited(server, awaited);
        watch(server, test, context, began_ms);
        awaited = wait_until(server, test, context, clock_monotonic_ms() + LOOK_EVERY_MS);
    }
    show_awaited(server, -1);
    return awaited < 0 ? LS_OK : wait_check(server, err);
}

static int always(struct server *server, const void *rank)
{
    (void)server;
    return *(const int *)rank;
}

ls_status server_pause(struct server *server, int awaited, int64_t began_ms, struct ls_error *err)
{
    show_awaited(server, awaited);
    watch(server, always, &awaited, began_ms);
    wait_until(server, always, &awaited, clock_monotonic_ms() + PAUSE_MS);
    show_awaited(server, -1);
    return wait_check(server, err);
}
