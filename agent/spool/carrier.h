/* Delivers one rank's spool, and removes what is delivered. Any number may work on a spool at once, beside
 * its writer: Postgres knows how far each stream has come. One thread uses a carrier. */
#pragma once

#include "agent/spool/shipment.h"
#include "agent/spool/writer.h"

/* Starts zeroed but for the first group of fields, all borrowed. */
struct carrier {
    struct store *store;
    const char *folder;
    int attempt, rank;
    /* Both may be NULL. A loss is logged and stored as an event in any case. */
    void (*on_progress)(void *context);
    void (*on_loss)(void *context, const char *reason, const char *message);
    void *context;

    struct spool_mark read; /* The segment in hand, and how much of it is delivered. */
    char stream[SEGMENT_STREAM_SIZE];
    int64_t position;
    struct rejections rejections; /* Not yet reported. */
    int64_t rejected;
    int events;
};

/* Delivers up to the writer's `mark`, and keeps that segment. With NULL it delivers everything, and removes
 * the folder. LS_INVALID if a segment has a newer format. After any failure it can be called again. */
LS_MUST_USE ls_status carrier_deliver(struct carrier *carrier, const struct spool_mark *mark,
                                      struct ls_error *err);

/* Delivers items that are in no spool, as the part of `stream` that follows position `after`. */
LS_MUST_USE ls_status carrier_deliver_items(struct carrier *carrier, const char *stream, int64_t after,
                                            const struct text *items, struct ls_error *err);
