/* What /status shows: the worker's latest progress, and the first few notices. Safe from any thread. */
#pragma once

#include "agent/outbox.h"
#include "run/progress.h"

struct board;

/* Borrows the outbox. */
struct board *board_new(struct outbox *outbox);
void board_free(struct board *board); /* Accepts NULL. */

void board_set_progress(struct board *board, const struct run_progress *progress);
/* Shows it, unless the same one is shown already or there is no room. */
void board_add_notice(struct board *board, const char *reason, const char *message);
/* One of the agent's own troubles. The first for each reason is logged, shown and stored as an event. */
void board_warn(struct board *board, const char *reason, const char *format, ...) LS_PRINTF(3);

/* The caller deletes it. */
cJSON *board_status(struct board *board);
