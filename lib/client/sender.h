/* Delivers reports to the agent from a thread of its own, so that a step never waits for it. Safe from any
 * thread. It runs inside users' programs too, so it uses no cJSON and survives every failed allocation. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

#include "base/error.h"

enum { SENDER_NAME_BYTES = 1024 };

struct sender;

/* Writes the body for /v1/progress. The sender's thread calls it a few times a second. */
typedef void sender_progress(void *context, FILE *body);

LS_MUST_USE ls_status sender_start(const char *agent_url, sender_progress *progress, void *context,
                                   struct sender **out, struct ls_error *err);
/* Delivers what is left, for a limited time, and logs what is lost. Accepts NULL. */
void sender_stop(struct sender *sender);

/* Allocates nothing. `name` is UTF-8 of at most SENDER_NAME_BYTES. A full queue drops the point. */
void sender_scalar(struct sender *sender, const char *name, int64_t step, double value);
/* The same for a point of an earlier time, in milliseconds since 1970. */
void sender_scalar_at(struct sender *sender, const char *name, int64_t step, int64_t wall_ms, double value);
/* Queues `body` for one of the agent's routes, and frees it later. NULL counts as a lost report. */
void sender_post(struct sender *sender, const char *route, char *body);

/* Begins the next round now. */
void sender_hurry(struct sender *sender);
/* Waits a short while for the agent to acknowledge all that has been queued so far. */
void sender_flush(struct sender *sender);

/* Each writes one JSON value. The second is for the sender's thread, whose locale has a decimal point. */
void sender_write_string(FILE *body, const char *string);
void sender_write_number(FILE *body, double value);
/* Closes a stream that open_memstream made for *text. Returns that text, or NULL if any of it is missing. */
char *sender_close_body(FILE *body, char **text);
