#include "operator/removal.h"

#include "operator/logs.h"

enum { PODS_AT_ONCE = 32, LOST_GANG_GRACE_MS = 2000 };

static bool on_deleted(const struct errand *errand, const struct kube_reply *reply)
{
    bool going = reply->ok || reply->status == HTTP_NOT_FOUND;
    struct pod_state *pod = tracked_find_pod(errand->tracked, errand->name);
    if (pod && going)
        pod->worker.leaving = true;
    return going;
}

static bool on_forced(const struct errand *errand, const struct kube_reply *reply)
{
    bool going = on_deleted(errand, reply);
    struct pod_state *pod = tracked_find_pod(errand->tracked, errand->name);
    if (pod && going)
        pod->forced = true;
    return going;
}

/* A negative grace leaves it to the pod. */
static void delete_pod(struct pass *pass, const struct pod_state *pod, int64_t grace_seconds)
{
    cJSON *options = cJSON_CreateObject();
    json_set_string(options, "preconditions.uid", pod->uid);
    if (grace_seconds >= 0)
        json_set_number(options, "gracePeriodSeconds", (double)grace_seconds);
    pass_call(pass, "DELETE", kube_path(pass->run.namespace, "pods", pod->name), pod->name, options,
              grace_seconds == 0 ? on_forced : on_deleted);
}

static int64_t grace_seconds(const struct pass *pass)
{
    const struct run *run = &pass->run;
    int64_t grace_ms = lifecycle_grace_ms(&run->spec, &run->status);
    /* Without the ranks of a lost node, the others of that attempt cannot save. */
    for (const struct pod_state *pod = pass->tracked->pods; pod; pod = pod->next)
        if (pod->worker.unreachable && pod->worker.attempt == run->status.attempt - 1 &&
            text_equal(run->status.reason, "Disrupted"))
            grace_ms = LS_MIN(grace_ms, LOST_GANG_GRACE_MS);
    return grace_ms < run->spec.grace_ms ? grace_ms / 1000 : -1;
}

/* Only its kubelet can end a deletion. A pod that lives on behind a lost node writes only to the folder of
 * its own attempt, so nothing depends on its being dead. */
static bool needs_force(struct pass *pass, const struct pod_state *pod)
{
    if (!pod->overdue_ms || pod->forced)
        return false;
    if (pass->now_ms < pod->overdue_ms)
        cache_wake(&pass->controller->cache, pass->tracked, pod->overdue_ms - pass->now_ms);
    return pass->now_ms >= pod->overdue_ms;
}

bool removal_advance(struct pass *pass, bool all, bool keep_logs)
{
    int64_t grace = grace_seconds(pass);
    int room = PODS_AT_ONCE;
    bool all_kept = true;
    for (struct pod_state *pod = pass->tracked->pods; pod; pod = pod->next) {
        if (!*pod->uid)
            continue;
        bool useless = pod->drain ? pod->drain <= pass->leftovers.drains
                                  : all || lifecycle_evicts(&pass->run.status, &pod->worker);
        bool doomed = !pod->worker.leaving && useless;
        bool kept = !keep_logs || pod->drain || logs_keep(pass, pod, doomed), force = needs_force(pass, pod);
        all_kept &= kept;
        if ((force || (doomed && kept)) && room-- > 0)
            delete_pod(pass, pod, force ? 0 : grace);
    }
    return all_kept && !pass->tracked->log_reads;
}
