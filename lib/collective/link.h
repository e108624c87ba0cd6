/* Links carry bytes between ranks that share no memory. They know nothing of sums.
 *
 * All ranks go through the same rounds, some with nothing to send or receive. A link may rely on this: when
 * a rank starts round n + 2, every rank has received all of round n. */
#pragma once

#include "collective/watch.h"

/* Sender and receiver describe a parcel alike. Within a round, a rank sends a peer at most one. */
struct parcel {
    int peer;
    int place;   /* Counts up from 0 along the sends. Parcels with one place hold the same bytes. */
    size_t room; /* The same for all of a sender's parcels in the round, and at least `length`. */
    size_t length;
    void *data;
    /* How many bytes the next rounds' parcels between these two ranks hold, as far as the sender has them
     * ready right after `data`. A link may send them early. */
    size_t following;
};

struct round {
    struct parcel *sends, *receives;
    int send_count, receive_count;
};

struct link;

struct link_ops {
    const char *means;    /* Completes "through ...". */
    size_t round_bytes;   /* The most that a rank sends in a round, as places times room. */
    size_t parcel_bytes;  /* The most that it sends one peer. */
    size_t latency_bytes; /* What could be moved in the time that one more round takes. */
    /* Does not wait for peers. `watch` outlives the link. */
    ls_status (*open)(const struct collective_config *config, struct watch *watch, struct link **out,
                      struct ls_error *err);
    /* Returns when the sends' data may be changed and the receives' has arrived. LS_PEER leaves a verdict in
     * the watch, and no text. */
    ls_status (*exchange)(struct link *link, const struct round *round, struct ls_error *err);
    /* Both do their best and never wait for a peer. One that cannot be asked counts as present. */
    void (*announce)(struct link *link, struct standing standing);
    struct standing (*standing)(struct link *link, int peer);
    /* `drained`: no peer will use the link again. */
    void (*close)(struct link *link, bool drained);
};

extern const struct link_ops link_files, link_tcp;

struct transport {
    const char *name;
    bool maps;  /* Whether ranks that can share memory do so. */
    bool dials; /* Whether it can meet at addresses instead of in a folder. */
    const struct link_ops *link;
};

/* NULL, with the choices in `err`, for an unknown name. */
const struct transport *transport_find(const char *name, struct ls_error *err);
