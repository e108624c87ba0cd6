#include "operator/monitor.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/files.h"
#include "base/http_server/http_server.h"
#include "base/memory.h"

#define PREFIX "lockstep_operator_"

/* A credential plugin may hold the loop up for half of that. */
enum { STUCK_MS = 60000, MOST_CONNECTIONS = 32 };

struct monitor {
    struct http_server *server;
    pthread_mutex_t lock;
    struct vitals vitals;
    int64_t updated_ms;
};

void monitor_update(struct monitor *monitor, const struct vitals *vitals)
{
    pthread_mutex_lock(&monitor->lock);
    monitor->vitals = *vitals;
    monitor->updated_ms = clock_monotonic_ms();
    pthread_mutex_unlock(&monitor->lock);
}

/* Returns their age. */
static int64_t read_vitals(struct monitor *monitor, struct vitals *out)
{
    pthread_mutex_lock(&monitor->lock);
    *out = monitor->vitals;
    int64_t age_ms = clock_monotonic_ms() - monitor->updated_ms;
    pthread_mutex_unlock(&monitor->lock);
    return age_ms;
}

static void answer_probe(struct http_exchange *exchange, const char *trouble)
{
    if (trouble)
        http_refuse(exchange, 503, "%s", trouble);
    else
        http_reply(exchange, 200, "text/plain", "ok\n", 3);
}

static void on_health(void *monitor, struct http_exchange *exchange)
{
    struct vitals vitals;
    answer_probe(exchange, read_vitals(monitor, &vitals) > STUCK_MS ? "the operator's loop is stuck" : NULL);
}

static void on_ready(void *monitor, struct http_exchange *exchange)
{
    struct vitals vitals;
    read_vitals(monitor, &vitals);
    answer_probe(exchange, vitals.unready);
}

static void add_family(struct text *page, const char *name, const char *help)
{
    text_printf(page, "# HELP %s %s\n# TYPE %s %s\n", name, help, name,
                text_ends_with(name, "_total") ? "counter" : "gauge");
}

static void add_single(struct text *page, const char *name, double value, const char *help)
{
    char number[TEXT_NUMBER_SIZE];
    add_family(page, name, help);
    text_printf(page, "%s %s\n", name, text_from_number(number, value));
}

static void add_calls(struct text *page, const struct kube_counts *api)
{
    add_family(page, PREFIX "api_calls_total", "Calls to the API server that ended. Code 0 is no reply.");
    for (const struct kube_count *row = api->rows; row < api->rows + api->row_count; row++)
        text_printf(page, PREFIX "api_calls_total{purpose=\"%s\",method=\"%s\",code=\"%ld\"} %" PRIu64 "\n",
                    row->urgent ? "lease" : "runs", row->method, row->status, row->calls);
    add_single(page, PREFIX "api_calls_waiting", (double)api->waiting, "Calls that are yet to be sent.");
}

static void add_process(struct text *page)
{
    struct rusage usage;
    if (getrusage(RUSAGE_SELF, &usage) == 0)
        add_single(page, "process_cpu_seconds_total",
                   (double)(usage.ru_utime.tv_sec + usage.ru_stime.tv_sec) +
                       (double)(usage.ru_utime.tv_usec + usage.ru_stime.tv_usec) / 1e6,
                   "User and system CPU time.");
    struct text sizes = { 0 };
    struct ls_error err;
    const char *resident =
        file_read("/proc/self/statm", 4096, &sizes, &err) == LS_OK ? strchr(sizes.data, ' ') : NULL;
    if (resident)
        add_single(page, "process_resident_memory_bytes", strtod(resident, NULL) * getpagesize(),
                   "Resident memory.");
    text_free(&sizes);
}

static void on_metrics(void *monitor, struct http_exchange *exchange)
{
    struct vitals now;
    struct text page = { 0 };
    read_vitals(monitor, &now);
    add_family(&page, PREFIX "build_info", "Always 1.");
    text_add(&page, PREFIX "build_info{version=\"" LOCKSTEP_VERSION "\"} 1\n");
    add_single(&page, PREFIX "leader", now.leader, "1 while this replica may act.");
    add_family(&page, PREFIX "runs", "Runs by phase. A standby knows of none.");
    for (int phase = 0; phase < PHASE_COUNT; phase++)
        text_printf(&page, PREFIX "runs{phase=\"%s\"} %zu\n", run_phase_names[phase], now.runs[phase]);
    add_single(&page, PREFIX "pods", (double)now.pods, "Pods of those runs.");
    add_single(&page, PREFIX "run_restarts_total", (double)now.restarts, "New attempts, for any cause.");
    add_single(&page, PREFIX "reconciles_total", (double)now.reconciles, "Looks at a run.");
    add_single(&page, PREFIX "reconcile_seconds_total", now.reconcile_seconds, "Time that those took.");
    add_single(&page, PREFIX "queue_depth", (double)now.runs_due, "Runs that are due for a look.");
    add_single(&page, PREFIX "database_backlog", (double)now.database_backlog,
               "Writes that Postgres has yet to take.");
    add_calls(&page, &now.api);
    add_process(&page);
    http_reply(exchange, 200, "text/plain; version=0.0.4; charset=utf-8", page.data, page.length);
    text_free(&page);
}

ls_status monitor_start(const char *address, int port, struct monitor **out, struct ls_error *err)
{
    static const struct http_route routes[] = {
        { "GET", "/healthz", on_health },
        { "GET", "/readyz", on_ready },
        { "GET", "/metrics", on_metrics },
        { 0 },
    };
    struct monitor *monitor = memory_new(1, sizeof *monitor);
    pthread_mutex_init(&monitor->lock, NULL);
    monitor_update(monitor, &(struct vitals){ .unready = "it is starting" });
    struct http_listener listener = { .address = address,
                                      .port = port,
                                      .routes = routes,
                                      .context = monitor,
                                      .most_connections = MOST_CONNECTIONS };
    ls_status rc = http_server_new(&monitor->server, err);
    if (rc == LS_OK)
        rc = http_server_listen(monitor->server, &listener, &port, err);
    if (rc == LS_OK)
        rc = http_server_start(monitor->server, err);
    if (rc != LS_OK) {
        monitor_stop(monitor);
        return ls_wrap(err, rc, "serve probes and metrics");
    }
    *out = monitor;
    return LS_OK;
}

void monitor_stop(struct monitor *monitor)
{
    if (!monitor)
        return;
    http_server_free(monitor->server);
    pthread_mutex_destroy(&monitor->lock);
    free(monitor);
}
