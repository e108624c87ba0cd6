/* A request that needs the database: its endpoint, and its parameters once they are checked. */
#pragma once

#include "base/http_server/stream.h"
#include "store/browse.h"

enum { MOST_COMPARED_RUNS = 50, MOST_PARTS = 6 };

/* A listing in a JSON reply: an array under `key`, or without one, the columns of its only row. */
struct part {
    enum store_listing listing;
    const char *key;
};

struct endpoint {
    const char *path;       /* As in the OpenAPI file. */
    const char *parameters; /* The names that it takes, with spaces. One that may be repeated ends in `+`. */
    const char *defaults[3][2];
    size_t part_count;
    struct part parts[MOST_PARTS]; /* CSV is the first alone. */
};

struct request {
    const struct endpoint *endpoint;
    struct store_selection selection; /* Its strings are in `parameters` and `run_uid`. */
    cJSON *parameters;
    char *run_uid;
    bool csv, gzip;
    bool export; /* It has no bound, and so is streamed. */
    struct http_stream *stream;
    int64_t deadline_ms;
    struct request *next; /* In a queue. */
};

/* NULL if the path has none. */
const struct endpoint *endpoint_find(const char *path);
extern const struct endpoint endpoint_live;

/* On NULL it has refused the request. */
struct request *request_read(const struct endpoint *endpoint, struct http_exchange *exchange);
void request_free(struct request *request);
