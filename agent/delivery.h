/* The thread that moves batches from the outbox to Postgres, and the only one that waits for Postgres. */
#pragma once

#include "agent/board.h"
#include "run/environment.h"

struct delivery;

/* Borrows the outbox and the board. */
LS_MUST_USE ls_status delivery_start(const char *database_url, const struct identity *identity,
                                     struct outbox *outbox, struct board *board, struct delivery **out,
                                     struct ls_error *err);

/* Closes the outbox, waits until it is delivered, and frees the delivery. LS_RETRY if time ran out: then the
 * thread is still running, nothing that it borrows may be freed, and the program must end with _exit. */
LS_MUST_USE ls_status delivery_finish(struct delivery *delivery, int64_t timeout_ms, struct ls_error *err);
