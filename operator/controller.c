#include "operator/controller.h"

#include <stdlib.h>

#include "base/clock.h"
#include "base/log.h"
#include "operator/kube/watch.h"
#include "operator/reconcile.h"
#include "run/manifest.h"

enum { STOP_CHECK_MS = 1000, DECISIONS_IN_A_ROW = 16 };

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
        cache_wake(&controller->cache, tracked, 0);
    }
}

/* Returns when there is more to do. */
static int64_t reconcile_due(struct controller *controller)
{
    struct work_queue *queue = &controller->cache.queue;
    struct tracked *tracked;
    for (int i = 0; i < DECISIONS_IN_A_ROW && (tracked = work_queue_take(queue, clock_monotonic_ms())); i++)
        reconcile(controller, tracked);
    return work_queue_next_ms(queue);
}

static void serve(struct controller *controller, struct watch *runs, struct watch *pods,
                  const volatile sig_atomic_t *stop)
{
    bool announced = false;
    while (!*stop) {
        int64_t runs_ms = watch_advance(runs), pods_ms = watch_advance(pods);
        int64_t wake_ms = LS_MIN(clock_monotonic_ms() + STOP_CHECK_MS, LS_MIN(runs_ms, pods_ms));
        take_receipts(controller);
        /* With part of the pods unknown, a healthy gang would look dead. */
        if (runs->listed && pods->listed) {
            if (!announced)
                log_info("watching %s", runs->path);
            announced = true;
            int64_t work_ms = reconcile_due(controller);
            wake_ms = LS_MIN(wake_ms, work_ms);
        }
        kube_run(controller->kube, wake_ms);
    }
}

void controller_run(const struct settings *settings, struct credentials *credentials,
                    const volatile sig_atomic_t *stop)
{
    struct controller controller = { .settings = settings, .kube = kube_new(credentials) };
    controller.recorder = recorder_start(settings->database_url, wake_loop, kube_loop(controller.kube));
    char *runs_path = collection_path("/apis/" RUN_API_VERSION, settings->namespace, RUN_PLURAL);
    char *pods_path = collection_path("/api/v1", settings->namespace, "pods");
    struct watch runs = { .kube = controller.kube,
                          .path = runs_path,
                          .on_object = cache_on_run,
                          .on_listed = cache_on_runs_listed,
                          .context = &controller.cache };
    struct watch pods = { .kube = controller.kube,
                          .path = pods_path,
                          .selector = RUN_LABEL_UID,
                          .on_object = cache_on_pod,
                          .on_listed = cache_on_pods_listed,
                          .context = &controller.cache };
    serve(&controller, &runs, &pods, stop);

    recorder_stop(controller.recorder);
    controller.recorder = NULL; /* The calls that end now all fail, and no failure records anything. */
    kube_free(controller.kube);
    watch_close(&runs);
    watch_close(&pods);
    cache_free(&controller.cache);
    free(runs_path);
    free(pods_path);
}
