/* Threads that answer requests in the order of their arrival, each on a connection of its own. */
#pragma once

#include "dashboard/api/request.h"

struct pool_limits {
    size_t threads;
    size_t requests;    /* Waiting and running. */
    int64_t timeout_ms; /* For a request, its wait included. */
    const char *full;   /* What a request is told that finds no room. */
};

struct pool;

/* `limits` is borrowed. Free *out also after a failure. */
LS_MUST_USE ls_status pool_start(const char *database_url, const struct pool_limits *limits,
                                 struct pool **out, struct ls_error *err);
/* Takes over the request, whose stream is open. */
void pool_submit(struct pool *pool, struct request *request);
/* Only once the clients are gone, which ends their queries. Accepts NULL. */
void pool_free(struct pool *pool);
