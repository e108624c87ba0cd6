/* Three threads: this one samples, the HTTP server's takes reports, and the delivery's talks to Postgres. */
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include "agent/delivery.h"
#include "agent/receiver.h"
#include "agent/sampler.h"
#include "agent/volume.h"
#include "base/clock.h"
#include "base/log.h"
#include "base/memory.h"
#include "base/options.h"

enum { QUEUE_BYTES = 16 << 20, LINGER_MS = 500, FLUSH_TIMEOUT_MS = 3000 };

static const char help[] =
    "Usage: lockstep-agent [--local [--metrics-port PORT]]\n\n"
    "Samples a worker's CPU and memory, takes its reports over HTTP, and writes both to Postgres.\n"
    "The operator and `lockstep run` start it.\n\n"
    "  --local   print two free loopback ports, for reports and for status, then read the\n"
    "            worker's process id from stdin, and stop when stdin ends\n"
    "  --metrics-port PORT\n"
    "            take reports there, as the agent before this one did\n";

struct agent {
    bool local;
    int64_t metrics_port;
    struct identity identity;
    struct receiver *receiver;
    struct http_server *server;
    struct sampler *sampler;
    struct delivery *delivery;
    int signals;
    struct text input;
    bool has_worker;
};

static ls_status start_server(struct agent *agent, struct ls_error *err)
{
    struct http_listener reports = { .address = "127.0.0.1",
                                     .port = agent->local ? (int)agent->metrics_port : POD_METRICS_PORT,
                                     .routes = receiver_report_routes,
                                     .context = agent->receiver,
                                     .most_body_bytes = REPORT_LIMIT_BYTES,
                                     .most_connections = 512 };
    struct http_listener status = { .address = agent->local ? "127.0.0.1" : NULL,
                                    .port = agent->local ? 0 : POD_STATUS_PORT,
                                    .routes = receiver_status_routes,
                                    .context = agent->receiver,
                                    .most_connections = 128 };
    int report_port = 0, status_port = 0;
    ls_status rc = http_server_new(&agent->server, err);
    if (rc == LS_OK)
        rc = http_server_listen(agent->server, &reports, &report_port, err);
    if (rc == LS_OK)
        rc = http_server_listen(agent->server, &status, &status_port, err);
    if (rc == LS_OK)
        rc = http_server_start(agent->server, err);
    if (rc == LS_OK && agent->local && dprintf(STDOUT_FILENO, "%d %d\n", report_port, status_port) < 0)
        rc = ls_fail(err, LS_IO, "print the ports: %m");
    return rc;
}

static ls_status start(struct agent *agent, struct ls_error *err)
{
    ls_status rc = identity_read(&agent->identity, err);
    if (rc != LS_OK)
        return rc;
    const char *url = getenv(ENV_DATABASE_URL);
    if (!url || !*url)
        return ls_fail(err, LS_INVALID, ENV_DATABASE_URL " is not set");
    /* Blocked before any thread starts, so that only the descriptor sees them. */
    sigset_t stops;
    sigemptyset(&stops);
    sigaddset(&stops, SIGTERM);
    sigaddset(&stops, SIGINT);
    sigprocmask(SIG_BLOCK, &stops, NULL);
    signal(SIGPIPE, SIG_IGN);
    if ((agent->signals = signalfd(-1, &stops, SFD_CLOEXEC)) < 0)
        return ls_fail(err, LS_IO, "watch for signals: %m");

    struct receiver *receiver = agent->receiver = memory_new(1, sizeof *receiver);
    receiver->outbox = outbox_new(QUEUE_BYTES, LINGER_MS);
    receiver->board = board_new(receiver->outbox);
    volume_prepare(receiver->board);
    agent->sampler =
        sampler_new("/proc", agent->local ? NULL : &agent->identity, receiver->outbox, receiver->board);
    rc = delivery_start(url, &agent->identity, receiver->outbox, receiver->board, &agent->delivery, err);
    return rc == LS_OK ? start_server(agent, err) : rc;
}

static ls_status read_input(struct agent *agent, bool *ended, struct ls_error *err)
{
    char block[64];
    ssize_t count = read(STDIN_FILENO, block, sizeof block);
    *ended = count <= 0;
    if (*ended || agent->has_worker)
        return LS_OK;
    text_append(&agent->input, block, (size_t)count);
    size_t length = strcspn(agent->input.data, "\r\n");
    if (length == agent->input.length && length < sizeof block)
        return LS_OK;
    agent->input.data[length] = '\0';
    int64_t pid;
    if (!text_to_integer(agent->input.data, 1, INT32_MAX, &pid))
        return ls_fail(err, LS_INVALID, "expected the worker's process id on stdin");
    sampler_follow(agent->sampler, (pid_t)pid, clock_monotonic_seconds());
    agent->has_worker = true;
    return LS_OK;
}

static ls_status sample_until_stopped(struct agent *agent, struct ls_error *err)
{
    ls_status rc = LS_OK;
    for (bool ended = false; !ended && rc == LS_OK;) {
        struct pollfd sources[] = { { .fd = agent->signals, .events = POLLIN },
                                    { .fd = agent->local ? STDIN_FILENO : -1, .events = POLLIN } };
        poll(sources, LS_COUNT(sources), sampler_tick(agent->sampler, clock_monotonic_seconds()));
        if (sources[1].revents)
            rc = read_input(agent, &ended, err);
        ended = ended || sources[0].revents;
    }
    return rc;
}

static void stop(struct agent *agent)
{
    struct ls_error err;
    sampler_finish(agent->sampler, clock_monotonic_seconds());
    http_server_free(agent->server);
    if (agent->receiver && !agent->local)
        volume_sweep("/proc", &agent->identity);
    if (agent->delivery && delivery_finish(agent->delivery, FLUSH_TIMEOUT_MS, &err) != LS_OK) {
        log_error("%s", err.text);
        _exit(1);
    }
    if (agent->receiver) {
        board_free(agent->receiver->board);
        outbox_free(agent->receiver->outbox);
        free(agent->receiver);
    }
    text_free(&agent->input);
}

int main(int argc, char **argv)
{
    struct agent agent = { 0 };
    struct ls_error err;
    bool version = false;
    const struct option_spec options[] = {
        { .name = "local", .flag = &agent.local },
        { .name = "metrics-port", .integer = &agent.metrics_port, .low = 1, .high = 65535 },
        { .name = "version", .flag = &version },
        { 0 },
    };
    log_set_name("lockstep-agent");
    ls_status rc = options_parse(argc, argv, options, NULL, &err);
    if (version || options_want_help(argc, argv)) {
        fputs(version ? "lockstep-agent " LOCKSTEP_VERSION "\n" : help, stdout);
        return 0;
    }
    if (rc == LS_OK)
        rc = start(&agent, &err);
    if (rc == LS_OK)
        rc = sample_until_stopped(&agent, &err);
    if (rc != LS_OK)
        log_error("%s", err.text);
    stop(&agent);
    return ls_exit_status(rc);
}
