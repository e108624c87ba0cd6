/* The thread that moves the outbox into the spool, and the only one that a slow volume makes reports wait
 * for. All that arrived during one sync shares the next. */
#pragma once

#include "agent/delivery.h"

struct spooler;

/* Borrows the outbox, the board and the delivery, which it tells of what it has written. */
LS_MUST_USE ls_status spooler_start(const char *folder, int64_t limit_bytes, struct outbox *outbox,
                                    struct board *board, struct delivery *delivery, struct spooler **out,
                                    struct ls_error *err);

/* Closes the outbox, waits until it is written, and frees the spooler. *bytes is at least what the spool
 * holds. False if the volume hangs: then the thread is still running, nothing that it borrows may be freed,
 * and the program must end with _exit. */
LS_MUST_USE bool spooler_finish(struct spooler *spooler, int64_t *bytes);
