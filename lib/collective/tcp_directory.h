/* Where the ranks listen: at the addresses that the configuration names, or else on loopback, at ports that
 * the kernel picks and that each rank posts in the gang's folder. No call waits for a name server. */
#pragma once

#include <netinet/in.h>

#include "collective/collective.h"

/* IPv4 is mapped into IPv6. All in network order, to be sent as it is. A port of 0 means unknown. */
struct endpoint {
    struct in6_addr ip;
    in_port_t port;
};

struct directory;

/* The caller closes *listener, which does not block. *port is in network order. */
LS_MUST_USE ls_status directory_open(const struct collective_config *config, struct directory **out,
                                     int *listener, in_port_t *port, struct ls_error *err);
/* Accepts NULL. */
void directory_close(struct directory *directory);

/* Gives each answer once, so that a rank that was not there is looked up again. On false, ask again later. */
bool directory_take(struct directory *directory, int rank, struct endpoint *out);
/* The address of `rank` for a message, and why it was not found if that is so. */
void directory_describe(struct directory *directory, int rank, char *out, size_t size);

/* Starts to connect, without blocking. -1 and errno on failure. */
int endpoint_dial(const struct endpoint *endpoint);
/* The host at the other end of a socket, with `port`. */
struct endpoint endpoint_of_peer(int fd, in_port_t port);
