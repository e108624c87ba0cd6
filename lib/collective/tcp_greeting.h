/* How two ranks prove to each other that they know the gang's secret, without sending it.
 *
 * Each sends a hello with a fresh nonce. The caller then sends an HMAC of both hellos and the gang's name,
 * and only if that is right does the callee send its own. Nothing here blocks. */
#pragma once

#include "collective/tcp_directory.h"

enum { PROOF_BYTES = 32 };

/* Two ranks have one connection for each. A standing must get through when parcels are stuck. */
enum lane { LANE_PARCELS, LANE_STANDINGS, LANE_COUNT };

struct hello {
    char protocol[8];
    uint16_t size, rank, lane; /* In the host's order, as parcels are. */
    in_port_t port;            /* Where the sender listens. */
    unsigned char nonce[16];
};

/* What a rank brings to all its greetings. */
struct credentials {
    int rank, size;
    in_port_t port;
    unsigned char key[PROOF_BYTES];
};

LS_MUST_USE ls_status credentials_make(struct credentials *own, const struct collective_config *config,
                                       struct ls_error *err);

/* The owner sets the first four fields, `peer` and `lane` only if it calls, and zeroes the rest. */
struct greeting {
    int fd;
    bool calls;
    int peer, lane;

    enum { GREETING_CONNECTS, GREETING_AWAITS_HELLO, GREETING_AWAITS_PROOF } stage;
    struct hello ours, theirs;
    unsigned char proof[PROOF_BYTES];
    size_t received;     /* Of this stage's message. */
    const char *trouble; /* After a failure. NULL if errno has the cause. */
};

/* Call it when the socket is ready: writable in the first stage, then readable. LS_RETRY means not yet, and
 * LS_OK that the other side is rank `peer`. A callee must then call greeting_accept, or hang up.
 *
 * `known` has an endpoint for each rank. The callee sends its own, and the caller receives it there. */
LS_MUST_USE ls_status greeting_advance(struct greeting *greeting, const struct credentials *own,
                                       struct endpoint *known);
LS_MUST_USE bool greeting_accept(struct greeting *greeting, const struct credentials *own,
                                 const struct endpoint *known);
