/* Collectives over float32 buffers. All ranks make the same calls in the same order with the same counts.
 *
 * Every transport sums in one fixed tree over rank numbers, ((0+1)+(2+3))+((4+5)+6), so results have the same
 * bits on every rank, whatever the transport or the placement.
 *
 * LS_PEER means that a rank was late or left; the error names it. After any failure only
 * collective_blamed_rank and collective_close are valid. One thread makes the calls. */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/error.h"

struct collective;

/* Shared with the caller's other threads and signal handlers. */
struct collective_signals {
    atomic_int awaited_rank; /* Kept by the collective: whom a long wait is for, else -1. */
    atomic_bool cancelled;   /* Set by the caller: any wait then ends soon, with LS_PEER. */
};

struct collective_config {
    int rank, size;
    const char *transport;              /* "volume", "file" or "tcp". */
    const char *folder;                 /* Seen by all ranks, and used by no other gang. Made if missing. */
    int64_t open_timeout_ms;            /* For the others to arrive. */
    int64_t timeout_ms;                 /* For each later wait. */
    struct collective_signals *signals; /* May be NULL. */

    /* The rest is for tcp. With `addresses` it needs no folder. Without, the ranks meet on loopback. */
    const char *addresses; /* HOST:PORT for each rank, with commas between, or one with the mark in it. */
    const char *secret;    /* 16 characters or more, the same for all ranks. */
    const char *name;      /* Tells apart gangs with one secret, such as a run's attempts. May be NULL. */
};

#define COLLECTIVE_RANK_MARK "{rank}"

LS_MUST_USE ls_status collective_open(const struct collective_config *config, struct collective **out,
                                      struct ls_error *err);
/* Accepts NULL. Frees all buffers. Peers that still wait for this rank fail at once. The last rank to
 * leave removes the files. */
void collective_close(struct collective *c);

int collective_rank(const struct collective *c);
int collective_size(const struct collective *c);
/* After LS_PEER, or else -1. */
int collective_blamed_rank(const struct collective *c);
/* One line on what probing chose, such as "2 ranks on 1 node, through a mapped file". */
const char *collective_describe(const struct collective *c);

/* A rank's share of `count` elements. Shares are in rank order, start on 16-element bounds, and may be empty.
 */
struct slice {
    size_t begin, end;
};
struct slice collective_slice(size_t count, int rank, int size);

/* `values` is zeroed, 64-byte aligned, and lives until collective_close. Peers read it in place. */
struct collective_buffer {
    float *values;
    size_t capacity;
};

enum buffer_kind {
    BUFFER_PER_RANK, /* Each rank has its own: for gradients. */
    /* Ranks that share memory have one between them: for weights. A rank writes only its own slice, only
     * between a reduce-scatter or barrier and the next all-gather, and reads no other slice meanwhile. */
    BUFFER_REPLICATED,
};
LS_MUST_USE ls_status collective_allocate(struct collective *c, size_t capacity, enum buffer_kind kind,
                                          struct collective_buffer **out, struct ls_error *err);

/* The part of `buffer` from `begin` on, a multiple of 16, as a buffer of its own. It lives as long. */
struct collective_buffer *collective_part(struct collective *c, const struct collective_buffer *buffer,
                                          size_t begin);

/* Each call below works on the first `count` elements of a buffer, and allocates nothing. */

/* On return this rank's whole buffer holds the sums, and it may write to it at once. */
LS_MUST_USE ls_status collective_all_reduce(struct collective *c, struct collective_buffer *buffer,
                                            size_t count, struct ls_error *err);

/* Takes the sums of elements [begin, begin + count) while they are in cache. */
typedef void collective_sink(void *context, size_t begin, size_t count, const float *sums);

/* Hands the sums of this rank's slice to `sink`, in order, in blocks that start on 16-element bounds. Peers
 * may still be reading the buffer on return: write to it only after the next all-gather or barrier. */
LS_MUST_USE ls_status collective_reduce_scatter(struct collective *c, struct collective_buffer *buffer,
                                                size_t count, collective_sink *sink, void *context,
                                                struct ls_error *err);

/* Gives every rank every rank's slice. Either kind of buffer. */
LS_MUST_USE ls_status collective_all_gather(struct collective *c, struct collective_buffer *buffer,
                                            size_t count, struct ls_error *err);

LS_MUST_USE ls_status collective_barrier(struct collective *c, struct ls_error *err);

/* Sums doubles of the caller's own, in place and in the same tree: for losses, counts and dot products. */
LS_MUST_USE ls_status collective_sum(struct collective *c, double *values, size_t count,
                                     struct ls_error *err);

/* The ranks that share memory with this one, itself included. Without a mapping, each rank is its own node.
 */
struct collective_node {
    int rank, size;
};
struct collective_node collective_node(const struct collective *c);

/* Zeroed, page-aligned memory that the ranks of a node share until collective_close; a barrier orders their
 * accesses. It is never exchanged between nodes. All ranks ask for the same size. */
LS_MUST_USE ls_status collective_share(struct collective *c, size_t bytes, void **out, struct ls_error *err);
