/* The read API and the live page, on threads of their own. */
#pragma once

#include "base/options.h"

/* All of it is borrowed for as long as the server runs. */
struct api_settings {
    const char *address; /* Numeric. */
    int port;            /* 0 lets the kernel choose. */
    const char *database_url;
    const char *token;               /* NULL if none is asked for. */
    const struct option_list *hosts; /* What a Host header may name besides loopback and `address`. */
};

struct api_server;

/* Serves at once, though the database counts as away. *port is the one that was bound. */
LS_MUST_USE ls_status api_server_start(const struct api_settings *settings, struct api_server **out,
                                       int *port, struct ls_error *err);
/* Whether the database answers, with the schema that this program knows. */
void api_server_set_database(struct api_server *server, bool available);
/* Ends all queries and connections. Accepts NULL. */
void api_server_stop(struct api_server *server);

/* For a name or a numeric address. */
bool api_is_loopback(const char *host);
