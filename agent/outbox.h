/* The bounded queue between those who report and the delivery to Postgres. Safe from any thread. Adding never
 * waits. A batch gets its number when it is sealed, and never changes afterwards. */
#pragma once

#include "agent/report.h"
#include "store/ingest.h"

struct outbox;

struct sealed_batch {
    struct store_batch content;
    int64_t sequence;
    struct sealed_batch *next;
};

/* A batch is sealed when it is large, or `linger_ms` after it was begun. */
struct outbox *outbox_new(size_t limit_bytes, int64_t linger_ms);
void outbox_free(struct outbox *outbox); /* Accepts NULL. */

/* Each adds all or, when the outbox is full, nothing. Points leave some room for the other kinds. */
LS_MUST_USE bool outbox_add(struct outbox *outbox, const struct report *report);
/* For the agent's own lines of store/records.h, which nobody waits for. Frees `records`. */
bool outbox_add_records(struct outbox *outbox, struct text *records);

/* For the one thread that delivers. Waits for the oldest batch, and gives the same one until it is removed.
 * NULL once the outbox is closed and empty. */
const struct sealed_batch *outbox_oldest(struct outbox *outbox);
void outbox_remove_oldest(struct outbox *outbox);
/* Sleeps between tries, but only briefly once the outbox is closed. */
void outbox_pause(struct outbox *outbox, int64_t duration_ms);

/* Ends all lingering. */
void outbox_close(struct outbox *outbox);
/* The points and records that it still holds. */
size_t outbox_count(struct outbox *outbox);
