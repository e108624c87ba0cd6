/* Runs a request's queries and writes its reply. */
#pragma once

#include "dashboard/api/request.h"

/* What all clients together may have waiting for them. Beyond it, only small replies are queued. */
enum { MOST_SERVER_BACKLOG_BYTES = 256 << 20 };

/* Each ends the request's stream. */
void answer_request(struct store *store, struct request *request);
void answer_refuse(struct request *request, int status, const char *message);
