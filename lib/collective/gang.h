/* The inside of struct collective. */
#pragma once

#include "collective/link.h"
#include "collective/node.h"
#include "collective/placement.h"
#include "collective/tree.h"

enum {
    MAILBOX_FLOATS = 2048, /* The largest all-reduce that goes through the mailboxes. */
    SUM_FLOATS = 8192,     /* What collective_sum handles at a time. */
};

struct buffer {
    struct collective_buffer public;
    struct buffer *next;
    float *first;  /* The leader's values. */
    size_t stride; /* In floats, from one member's values to the next; 0 if they share them. */
    enum buffer_kind kind;
};

struct collective {
    struct tree tree;
    struct watch watch;
    struct placement placement;
    struct node node;
    const struct link_ops *link_ops;
    struct link *link; /* NULL once it is known that all ranks share memory. */
    struct round round;
    float *outgoing, *incoming; /* Partial sums: a round's worth each. */
    add_function *add_floats;
    struct buffer *buffers;
    struct collective_buffer *mailboxes, *doubles;
    unsigned mailbox_turn;
    char *folder;
    bool joined, all_came, failed;
    int blamed_rank;
    char *description;
};

/* collective_open, for tests of placement: only ranks with one `host` try to share memory. 0 finds it out. */
LS_MUST_USE ls_status gang_open(const struct collective_config *config, uint64_t host,
                                struct collective **out, struct ls_error *err);

/* Ends every public call. On failure it settles who is to blame, words LS_PEER, and tells the peers. */
LS_MUST_USE ls_status gang_finish(struct collective *c, ls_status rc, struct ls_error *err);
void gang_announce(struct collective *c, struct standing standing);

/* Every rank sends `length` bytes to all. `all` is in rank order, with this rank's filled
 * in. */
LS_MUST_USE ls_status gang_gather(struct collective *c, void *all, size_t length, struct ls_error *err);

/* Ranks that share memory get the same value. Others seldom do. */
uint64_t probe_host(const char *folder);
/* Gives each rank the lowest rank that it is proved to share memory with. */
LS_MUST_USE ls_status probe_leaders(struct collective *c, uint64_t host, int *leaders, struct ls_error *err);
