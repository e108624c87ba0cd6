/* A feed's rows in batches, decoded by threads ahead of their use, in bounded memory. Which rows make a batch
 * follows from the parts' sizes, the order's settings, the seed and the epoch: never from the number of ranks
 * or threads. */
#pragma once

#include "worker/data/feed.h"

struct stream;

/* A run keeps these in its checkpoints. */
struct stream_order {
    bool shuffled;
    size_t lanes;         /* With one, and unshuffled, the rows come as they are stored. */
    uint64_t buffer_rows; /* Over all lanes. Half are being used, while the other half are read. */
};

struct stream_request {
    const struct feed *feed; /* It must outlive the stream. */
    uint64_t begin, end;     /* Which of its rows make an epoch; at least one. */
    struct stream_order order;
    uint64_t seed;
    int rank, ranks;      /* The ranks divide each batch, evenly but for a few rows. */
    uint64_t first, last; /* The places to go through, counted over all ranks and epochs; `last` is beyond. */
    int threads;
    atomic_llong *ticks; /* Raised as reading advances. May be NULL. */
};

struct stream_order stream_order_as_stored(const struct feed *feed);
/* For a process that may use `memory_bytes`. With `buffer_rows` 0, that is chosen too. */
struct stream_order stream_order_shuffled(const struct feed *feed, uint64_t buffer_rows, double memory_bytes);

LS_MUST_USE ls_status stream_open(const struct stream_request *request, struct stream **out,
                                  struct ls_error *err);
/* Gives this rank's share, which may be empty, of the next `rows` places. They must lie within one epoch. The
 * rows last until the next call. A reader's error comes when its rows are due; then only closing is valid. */
LS_MUST_USE ls_status stream_next(struct stream *stream, size_t rows, const struct dataset **out,
                                  struct ls_error *err);
void stream_close(struct stream *stream); /* Accepts NULL. */
