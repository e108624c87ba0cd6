/* Items of one stream on their way into Postgres. What Postgres refuses is found by halving, and left out. */
#pragma once

#include "agent/spool/format.h"
#include "store/ingest.h"

/* Starts as { 0 }. */
struct shipment {
    struct text bytes;
    struct shipped_item *items;
    size_t count, capacity;
};

/* Copies the items of an entry, but for those at or before `position` or the last one that it holds. */
void shipment_add(struct shipment *shipment, const struct spool_entry *entry, int64_t position);
void shipment_free(struct shipment *shipment);

/* Starts as { 0 }. */
struct rejections {
    int64_t count;
    char first[768]; /* What it was, and why. */
};

struct destination {
    struct store *store;
    const char *stream;
    int attempt, rank;
    int64_t position; /* Up to which the stream is known to be stored. */
    struct rejections rejections;
    void (*on_progress)(void *context); /* Is told of each answer from Postgres; may be NULL. */
    void *context;
};

/* Sends what lies past the destination's position, and moves that, also when it fails part of the way. */
LS_MUST_USE ls_status shipment_send(const struct shipment *shipment, struct destination *to,
                                    struct ls_error *err);
