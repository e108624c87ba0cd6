#include "dashboard/api/server.h"

#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "dashboard/api/access.h"
#include "dashboard/api/assets.h"
#include "dashboard/api/live.h"
#include "dashboard/api/pool.h"

enum { MOST_CONNECTIONS = 950, MOST_BODY_BYTES = 1024 };

/* With the poller's and the caller's, a server has 9 connections: two fit into a reader's 20. */
static const struct pool_limits query_limits = { 4, 512, 15000,
                                                 "too many requests are waiting for the database" };
/* libwebsockets ends any request after 8 minutes. */
static const struct pool_limits export_limits = { 3, 3, 7 * 60000,
                                                  "a server runs 3 exports at a time: try again later" };

struct api_server {
    const struct api_settings *settings;
    atomic_bool available;
    struct http_server *http;
    struct assets *assets;
    struct pool *queries, *exports;
    struct live *live;
};

static bool admit_site(const struct api_server *server, struct http_exchange *exchange)
{
    http_add_header(exchange, "X-Content-Type-Options", "nosniff");
    return access_admit_site(server->settings, exchange);
}

static bool admit_client(const struct api_server *server, struct http_exchange *exchange)
{
    http_add_header(exchange, "Cache-Control", "no-store");
    return admit_site(server, exchange) && access_admit_client(server->settings, exchange);
}

static void get_health(void *context, struct http_exchange *exchange)
{
    const struct api_server *server = context;
    cJSON *body = cJSON_CreateObject();
    json_set_bool(body, "database", server->available);
    http_reply_json(exchange, 200, body);
    cJSON_Delete(body);
}

static void reply_status(const struct api_server *server, struct http_exchange *exchange)
{
    cJSON *body = cJSON_CreateObject();
    json_set_string(body, "version", LOCKSTEP_VERSION);
    json_set_bool(body, "database", server->available);
    json_set_bool(body, "authenticated", access_is_authenticated(server->settings, exchange));
    http_reply_json(exchange, 200, body);
    cJSON_Delete(body);
}

static void get_status(void *server, struct http_exchange *exchange)
{
    http_add_header(exchange, "Cache-Control", "no-store");
    if (admit_site(server, exchange))
        reply_status(server, exchange);
}

static void post_session(void *context, struct http_exchange *exchange)
{
    const struct api_server *server = context;
    if (!admit_client(server, exchange))
        return;
    access_grant_cookie(server->settings, exchange);
    reply_status(server, exchange);
}

static void get_file(void *context, struct http_exchange *exchange)
{
    const struct api_server *server = context;
    const char *path = http_exchange_path(exchange);
    bool named = text_starts_with(path, "/assets/") || text_starts_with(path, "/api/");
    if (admit_site(server, exchange))
        assets_reply(server->assets, named ? strrchr(path, '/') + 1 : "index.html", exchange);
}

static void get_rows(void *context, struct http_exchange *exchange)
{
    struct api_server *server = context;
    if (!admit_client(server, exchange))
        return;
    const struct endpoint *endpoint = endpoint_find(http_exchange_path(exchange));
    if (!endpoint) {
        http_refuse(exchange, 404, "there is nothing at %s", http_exchange_path(exchange));
        return;
    }
    struct request *request = request_read(endpoint, exchange);
    if (request && server->available) {
        request->stream = http_stream_open(exchange);
        pool_submit(request->export ? server->exports : server->queries, request);
    } else if (request) {
        http_refuse(exchange, 503, "the database is away; the server's log says why");
        request_free(request);
    }
}

static void open_live(void *context, struct http_exchange *exchange)
{
    struct api_server *server = context;
    struct request *request = admit_client(server, exchange) ? request_read(&endpoint_live, exchange) : NULL;
    if (!request)
        return;
    live_admit(server->live, &request->selection.uids, exchange);
    request_free(request);
}

static void get_live(void *server, struct http_exchange *exchange)
{
    if (admit_client(server, exchange))
        http_refuse(exchange, 400, "this is a WebSocket: a proxy in between must pass the Upgrade header on");
}

static const struct http_route routes[] = {
    { "GET", "/healthz", get_health },
    { "GET", "/api/v1/status", get_status },
    { "POST", "/api/v1/session", post_session },
    { "GET", "/api/v1/openapi.json", get_file },
    { HTTP_WEBSOCKET, "/api/v1/live", open_live },
    { "GET", "/api/v1/live", get_live },
    { "GET", "/api/v1/*", get_rows },
    { "GET", "/", get_file },
    { "GET", "/runs/*", get_file },
    { "GET", "/compare", get_file },
    { "GET", "/assets/*", get_file },
    { 0 },
};

ls_status api_server_start(const struct api_settings *settings, struct api_server **out, int *port,
                           struct ls_error *err)
{
    struct api_server *server = memory_new(1, sizeof *server);
    server->settings = settings;
    const struct http_listener listener = { settings->address, settings->port,  routes, server,
                                            MOST_BODY_BYTES,   MOST_CONNECTIONS };
    ls_status rc = http_server_new(&server->http, err);
    if (rc == LS_OK)
        rc = http_server_listen(server->http, &listener, port, err);
    if (rc == LS_OK)
        rc = assets_new(&server->assets, err);
    if (rc == LS_OK)
        rc = pool_start(settings->database_url, &query_limits, &server->queries, err);
    if (rc == LS_OK)
        rc = pool_start(settings->database_url, &export_limits, &server->exports, err);
    if (rc == LS_OK)
        rc = live_start(settings->database_url, &server->available, &server->live, err);
    if (rc == LS_OK)
        rc = http_server_start(server->http, err);
    if (rc == LS_OK)
        *out = server;
    else
        api_server_stop(server);
    return rc;
}

void api_server_set_database(struct api_server *server, bool available)
{
    server->available = available;
}

void api_server_stop(struct api_server *server)
{
    if (!server)
        return;
    http_server_free(server->http);
    live_free(server->live);
    pool_free(server->queries);
    pool_free(server->exports);
    assets_free(server->assets);
    free(server);
}
