#include "operator/controller.h"

#include <stdlib.h>

#include "base/clock.h"
#include "base/heap.h"
#include "base/log.h"
#include "operator/kube/lease.h"
#include "operator/kube/watch.h"
#include "operator/logs.h"
#include "operator/maintenance.h"
#include "operator/monitor.h"
#include "operator/reconcile.h"
#include "run/manifest.h"

enum { STOP_CHECK_MS = 1000, FINISH_MS = 2000, REPORT_EVERY_MS = 100, DECISIONS_IN_A_ROW = 16 };

/* The controller, and all that only the loop needs. */
struct replica {
    struct controller controller;
    struct lease lease;
    struct watch runs, pods;
    struct monitor *monitor;
    struct maintenance *maintenance;
    struct vitals vitals;
    int64_t reported_ms;
    bool deciding;
};

static void wake_loop(void *loop)
{
    http_loop_wake(loop);
}

static char *collection_path(const char *prefix, const char *namespace, const char *plural)
{
    return namespace ? text_format("%s/namespaces/%s/%s", prefix, namespace, plural)
                     : text_format("%s/%s", prefix, plural);
}

static void take_receipts(struct controller *controller)
{
    for (struct receipt receipt; recorder_take_receipt(controller->recorder, &receipt);) {
        struct tracked *tracked = cache_find(&controller->cache, receipt.run_uid);
        if (!tracked)
            continue;
        tracked->outcome_stored |= receipt.outcome_stored;
        tracked->login_revoked |= receipt.login_revoked;
        tracked->login_granted |= receipt.login_granted && !receipt.refused;
        tracked->login_refused |= receipt.login_granted && receipt.refused;
        if (receipt.outcome_stored)
            logs_catch_up(tracked);
        struct told_event *event = tracked_find_event(tracked, receipt.event_hash);
        if (event)
            event->stored = true;
        else
            cache_wake(&controller->cache, tracked, 0);
    }
}

static void on_run(void *context, cJSON *object, bool deleted)
{
    struct replica *replica = context;
    struct run_status status;
    status_read(&status, json_get(object, "status"));
    cache_on_run(&replica->controller.cache, object, deleted);
    struct tracked *tracked = cache_find(&replica->controller.cache, json_string(object, "metadata.uid", ""));
    if (!tracked)
        return;
    if (tracked->counted.known && status.attempt > tracked->counted.attempt)
        replica->vitals.restarts += (uint64_t)(status.attempt - tracked->counted.attempt);
    tracked->counted = (struct counted){ .known = true, .phase = status.phase, .attempt = status.attempt };
}

static void on_runs_listed(void *context, int64_t began_ms)
{
    struct replica *replica = context;
    cache_on_runs_listed(&replica->controller.cache, began_ms);
}

/* Returns when there is more to do. */
static int64_t reconcile_due(struct replica *replica)
{
    struct work_queue *queue = &replica->controller.cache.queue;
    struct tracked *tracked;
    double began = clock_monotonic_seconds();
    for (int i = 0; i < DECISIONS_IN_A_ROW && (tracked = work_queue_take(queue, clock_monotonic_ms())); i++) {
        reconcile(&replica->controller, tracked);
        replica->vitals.reconciles++;
    }
    replica->vitals.reconcile_seconds += clock_monotonic_seconds() - began;
    return work_queue_next_ms(queue);
}

static int64_t write_until_ms(const struct replica *replica)
{
    return replica->lease.name ? lease_write_until_ms(&replica->lease) : INT64_MAX;
}

/* Renews or seeks the Lease, and lets the API server and Postgres be written only while it is surely ours. */
static int64_t keep_lease(struct replica *replica)
{
    if (!replica->lease.name)
        return INT64_MAX;
    int64_t due_ms = lease_advance(&replica->lease);
    kube_fence(replica->controller.kube, write_until_ms(replica), lease_safe_until_ms(&replica->lease));
    if (replica->controller.recorder)
        recorder_fence(replica->controller.recorder, write_until_ms(replica));
    if (replica->maintenance)
        maintenance_fence(replica->maintenance, write_until_ms(replica));
    return due_ms;
}

/* Returns when there is more to do. */
static int64_t lead(struct replica *replica)
{
    struct controller *controller = &replica->controller;
    bool was_deciding = replica->deciding;
    replica->deciding = false;
    if (clock_monotonic_ms() >= write_until_ms(replica))
        return INT64_MAX;
    if (!controller->recorder) {
        controller->leading_since_ms = clock_wall_ms();
        controller->recorder =
            recorder_start(controller->settings->database_url, wake_loop, kube_loop(controller->kube));
        replica->maintenance = maintenance_start(controller->settings, write_until_ms(replica));
    }
    int64_t runs_ms = watch_advance(&replica->runs), pods_ms = watch_advance(&replica->pods);
    int64_t watch_ms = LS_MIN(runs_ms, pods_ms);
    take_receipts(controller);
    /* With part of the pods unknown, a healthy gang would look dead. */
    replica->deciding = replica->runs.listed && replica->pods.listed;
    if (!replica->deciding)
        return watch_ms;
    if (!was_deciding)
        log_info("watching %s", replica->runs.path);
    int64_t work_ms = reconcile_due(replica);
    return LS_MIN(watch_ms, work_ms);
}

static const char *why_unready(const struct replica *replica, int64_t now_ms)
{
    const struct lease *lease = &replica->lease;
    if (lease->name && (!lease->heard_ms || now_ms - lease->heard_ms > lease->duration_ms))
        return "it cannot read or write its Lease";
    bool standby = lease->name && lease->role == LEASE_STANDBY;
    return standby || replica->deciding ? NULL : "it has no current list of runs and pods";
}

static void report(struct replica *replica)
{
    const struct controller *controller = &replica->controller;
    int64_t now_ms = clock_monotonic_ms();
    if (!replica->monitor || now_ms < replica->reported_ms + REPORT_EVERY_MS)
        return;
    replica->reported_ms = now_ms;
    struct vitals vitals = replica->vitals;
    vitals.unready = why_unready(replica, now_ms);
    vitals.leader = now_ms < write_until_ms(replica);
    vitals.runs_due = work_queue_count_due(&controller->cache.queue, now_ms);
    vitals.database_backlog = controller->recorder ? recorder_backlog(controller->recorder) : 0;
    vitals.api = *kube_counts(controller->kube);
    for (const struct tracked *run = LIST_FIRST(&controller->cache.runs); run; run = LIST_NEXT(run, link)) {
        vitals.runs[run->counted.phase] += run->resource && !run->gone;
        for (const struct pod_state *pod = run->pods; pod; pod = pod->next)
            vitals.pods += *pod->uid != '\0';
    }
    monitor_update(replica->monitor, &vitals);
}

static void serve(struct replica *replica, const volatile sig_atomic_t *stop)
{
    while (!*stop) {
        int64_t lease_ms = keep_lease(replica);
        if (replica->lease.role == LEASE_LOST)
            return;
        int64_t work_ms = lead(replica), check_ms = clock_monotonic_ms() + STOP_CHECK_MS;
        report(replica);
        heap_tidy();
        kube_run(replica->controller.kube, LS_MIN(check_ms, LS_MIN(lease_ms, work_ms)));
    }
}

/* Lets what was begun end, so that none of it reaches the server after the next leader's first look. */
static void finish_calls(struct replica *replica)
{
    struct kube *kube = replica->controller.kube;
    int64_t deadline_ms = clock_monotonic_ms() + FINISH_MS;
    deadline_ms = LS_MIN(deadline_ms, write_until_ms(replica));
    while (kube_is_busy(kube) && clock_monotonic_ms() < deadline_ms)
        kube_run(kube, deadline_ms);
}

static void shut_down(struct replica *replica, struct credentials *credentials)
{
    struct controller *controller = &replica->controller;
    if (replica->maintenance)
        maintenance_fence(replica->maintenance, 0);
    finish_calls(replica);
    if (controller->recorder)
        recorder_stop(controller->recorder);
    controller->recorder = NULL; /* The calls that end now all fail, and no failure records anything. */
    kube_free(controller->kube);
    if (replica->lease.name)
        lease_close(&replica->lease, credentials);
    maintenance_stop(replica->maintenance);
    monitor_stop(replica->monitor);
    watch_close(&replica->runs);
    watch_close(&replica->pods);
    cache_free(&controller->cache);
}

ls_status controller_run(const struct settings *settings, struct credentials *credentials,
                         const volatile sig_atomic_t *stop, struct ls_error *err)
{
    struct replica replica = { .controller = { .settings = settings, .credentials = credentials } };
    heap_keep_small();
    ls_status rc =
        settings->port ? monitor_start(settings->address, (int)settings->port, &replica.monitor, err) : LS_OK;
    if (rc != LS_OK)
        return rc;
    struct kube *kube = replica.controller.kube = kube_new(credentials);
    char *runs_path = collection_path("/apis/" RUN_API_VERSION, settings->namespace, RUN_PLURAL);
    char *pods_path = collection_path("/api/v1", settings->namespace, "pods");
    replica.lease = (struct lease){ .kube = kube,
                                    .namespace = settings->lease_namespace,
                                    .name = settings->lease,
                                    .identity = settings->identity,
                                    .duration_ms = settings->lease_seconds * 1000 };
    replica.runs = (struct watch){
        .kube = kube, .path = runs_path, .on_object = on_run, .on_listed = on_runs_listed, .context = &replica
    };
    replica.pods = (struct watch){ .kube = kube,
                                   .path = pods_path,
                                   .selector = RUN_LABEL_UID,
                                   .on_object = cache_on_pod,
                                   .on_listed = cache_on_pods_listed,
                                   .context = &replica.controller.cache };
    serve(&replica, stop);
    if (replica.lease.role == LEASE_LOST)
        rc = ls_fail(err, LS_RETRY, "lost the Lease %s/%s", settings->lease_namespace, settings->lease);
    shut_down(&replica, credentials);
    free(runs_path);
    free(pods_path);
    return rc;
}
