/* Just enough HTTP to post to the agent, so that a program that reports needs no HTTP library. */
#pragma once

#include <netinet/in.h>
#include <stdint.h>

#include "base/error.h"

/* `url` is like http://127.0.0.1:7570. */
LS_MUST_USE ls_status loopback_parse(const char *url, struct sockaddr_in *address, struct ls_error *err);

struct loopback_reply {
    int status;     /* 0 when none came in time. */
    char body[512]; /* Its start. */
};

/* Posts JSON over a connection of its own. `key` is an Idempotency-Key, or NULL. */
struct loopback_reply loopback_post(const struct sockaddr_in *address, const char *route, const char *key,
                                    const char *body, int64_t timeout_ms);
