/* The inside of struct server. Locks are taken in this order: the owner's, the server's, a channel's. */
#pragma once

#include "worker/sync/server/channel.h"
#include "worker/sync/server/owner.h"

/* A request of this rank, in one part for each owner. Kept for the next one when it is over. */
struct server_pending {
    struct frame_header asked; /* Its `id` is this one's place among all. */
    struct server_pending *next_idle;
    float *out;
    int64_t complete;
    bool *awaited;      /* By rank. */
    atomic_int missing; /* How many are awaited. */

    /* The keys by owner: rank r has [starts[r], starts[r + 1]). A place is one in the caller's arrays. */
    size_t *starts;
    uint32_t *slots, *places;
    size_t capacity;
};

struct server {
    struct layout layout;
    bool gathers_pushes;
    bool any_backlog;
    int64_t timeout_ms;
    struct collective_signals *signals; /* May be NULL. */
    struct owner *owner;
    struct channel *asking, *serving; /* By rank. This rank's own have no socket. */
    int poller, stop_event;
    pthread_t thread;
    bool has_thread;
    _Atomic uint64_t pulls, pulled_rows, pulled_bytes, pushes, pushed_bytes;

    pthread_mutex_t lock;   /* For the rest, and for what answers write. */
    pthread_cond_t changed; /* A request is done, a backlog has shrunk, or it has failed. */
    struct server_pending **pendings, *idle;
    uint32_t pending_count;
    atomic_bool failed; /* Once it is set, the next three stay as they are and no answer is written. */
    int blamed_rank;
    enum fault fault;
    struct ls_error failure;
};

/* pending.c */

/* It has no keys, and awaits nobody. */
struct server_pending *pending_take(struct server *server, struct frame_header asked);
void pending_release(struct server *server, struct server_pending *pending);
void pending_free_all(struct server *server);
/* Sorts keys by their owner. LS_INVALID if the table lacks one. */
LS_MUST_USE ls_status pending_split(const struct layout *layout, struct server_pending *pending,
                                    const uint32_t *keys, size_t count, struct ls_error *err);
/* Before anything is sent. `rank` may be one of these. */
enum { AWAIT_OWNERS = -1, AWAIT_PEERS = -2 };
void pending_await(struct server *server, struct server_pending *pending, int rank);
/* The first rank that has not answered, or -1. Needs the lock. */
int pending_first_awaited(const struct server *server, const struct server_pending *pending);
/* LS_INVALID if nothing of the kind was asked of that rank. */
LS_MUST_USE ls_status pending_take_answer(struct server *server, int rank, const struct frame *answer,
                                          struct ls_error *err);

/* client.c */

/* Its answers show that the peers have taken in all that was sent before. */
struct server_pending *client_ping(struct server *server);

/* wait.c */

/* Says whom a wait is for, or -1 once it is over. Runs under the lock. */
typedef int wait_test(struct server *server, const void *context);
LS_MUST_USE ls_status wait_for(struct server *server, wait_test *test, const void *context,
                               struct ls_error *err);
/* Fails the server unless it has failed before, and tells the peers why. `detail` may be NULL. */
void wait_give_up(struct server *server, int rank, enum fault fault, const char *detail);
/* LS_PEER if the server has failed. */
LS_MUST_USE ls_status wait_check(struct server *server, struct ls_error *err);
