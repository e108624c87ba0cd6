/* A rank as the owner of rows: it takes requests, its own too, and answers each when it may. Any thread. */
#pragma once

#include "worker/sync/server/frame.h"

struct owner;

/* Runs under the owner's lock. The frame's rows are the records themselves. */
typedef void owner_answer(void *context, int client, const struct frame *answer);

/* `layout` must outlive it. */
LS_MUST_USE ls_status owner_open(const struct layout *layout, const struct server_config *config,
                                 owner_answer *answer, void *context, struct owner **out,
                                 struct ls_error *err);
void owner_close(struct owner *owner); /* Accepts NULL. */

/* LS_INVALID if it goes against the client's clock. */
LS_MUST_USE ls_status owner_take(struct owner *owner, int client, const struct frame *request,
                                 struct ls_error *err);
/* Returns once the request that another thread may be carrying out is over. */
void owner_await_idle(struct owner *owner);
void owner_set_handler(struct owner *owner, server_handler *handler, void *context);
float *owner_record(struct owner *owner, size_t table, size_t slot);

/* The rank that is furthest from `clock`, or -1 if all have reached it. It takes no lock. */
int owner_laggard(const struct owner *owner, int64_t clock);
