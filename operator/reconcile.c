#include "operator/reconcile.h"

#include <stdlib.h>

#include "base/clock.h"
#include "base/memory.h"
#include "operator/children.h"
#include "operator/merge.h"
#include "operator/objects.h"
#include "operator/polling.h"
#include "operator/removal.h"
#include "operator/replay.h"
#include "run/manifest.h"

/* Held until Postgres has the outcome and the run's login is gone. A run without it needs nothing more. */
#define FINALIZER RUN_GROUP "/record"

enum { DELETION_PATIENCE_MS = 60000, SCHEDULING_PATIENCE_MS = 5000 };

static char *run_path(const struct run *run, const char *suffix)
{
    return text_format("/apis/" RUN_API_VERSION "/namespaces/%s/" RUN_PLURAL "/%s%s", run->namespace,
                       run->name, suffix);
}

static int64_t deleted_ms(const struct run *run)
{
    return json_time_ms(run->resource, "metadata.deletionTimestamp");
}

static bool has_finalizer(const struct run *run, const char *name)
{
    const cJSON *item;
    cJSON_ArrayForEach(item, json_get(run->resource, "metadata.finalizers"))
        if (text_equal(cJSON_GetStringValue(item), name))
            return true;
    return false;
}

static bool on_run_written(const struct errand *errand, const struct kube_reply *reply)
{
    if (reply->ok && errand->tracked->resource)
        cache_on_run(&errand->controller->cache, reply->body, false);
    return reply->ok;
}

static bool on_finalizer_removed(const struct errand *errand, const struct kube_reply *reply)
{
    /* The reply to the write that lets a run go has the version from before it. */
    bool gone = reply->status == HTTP_NOT_FOUND ||
                (reply->ok && json_get(reply->body, "metadata.deletionTimestamp") &&
                 !cJSON_GetArraySize(json_get(reply->body, "metadata.finalizers")));
    if (!gone)
        return on_run_written(errand, reply);
    tracked_drop_resource(errand->tracked);
    return true;
}

static void set_finalizer(struct pass *pass, bool present)
{
    cJSON *patch = cJSON_CreateObject(), *finalizers = merge_list(patch, "metadata.finalizers");
    const cJSON *item;
    cJSON_ArrayForEach(item, json_get(pass->run.resource, "metadata.finalizers"))
        if (!text_equal(cJSON_GetStringValue(item), FINALIZER))
            cJSON_AddItemToArray(finalizers, json_copy(item));
    if (present)
        cJSON_AddItemToArray(finalizers, cJSON_CreateString(FINALIZER));
    json_set_string(patch, "metadata.resourceVersion", pass->tracked->version);
    pass_call(pass, "PATCH", run_path(&pass->run, ""), pass->run.name, patch,
              present ? on_run_written : on_finalizer_removed);
}

/* A healthy pod too is unschedulable for the moment that its claim takes to bind. That deserves no warning.
 */
static struct worker_view view_of(const struct pass *pass, const struct pod_state *pod)
{
    struct worker_view worker = pod->worker;
    worker.progress = polling_progress(pod);
    worker.unreachable |= pod->overdue_ms && pass->now_ms >= pod->overdue_ms;
    int64_t patience_ms = LS_MIN(SCHEDULING_PATIENCE_MS, pass->run.spec.start_deadline_ms / 2);
    int64_t left_ms = pass->run.status.attempt_due_ms + patience_ms - pass->now_ms;
    if (left_ms > 0 && text_equal(worker.waiting_reason, "Unschedulable")) {
        worker.waiting_reason = NULL;
        cache_wake(&pass->controller->cache, pass->tracked, left_ms);
    }
    return worker;
}

static void decide_from_pods(const struct pass *pass, struct decision *decision)
{
    const struct tracked *tracked = pass->tracked;
    size_t count = 0;
    for (const struct pod_state *pod = tracked->pods; pod; pod = pod->next)
        count++;
    struct worker_view *workers = memory_new(count + 1, sizeof *workers);
    const struct obstacle *obstacle = tracked->refusal.reason ? &tracked->refusal : &tracked->claim.obstacle;
    if (!obstacle->reason)
        obstacle = &tracked->files.obstacle;
    struct observation seen = { .now_ms = pass->now_ms,
                                .workers = workers,
                                .obstacle_reason = obstacle->reason,
                                .obstacle_message = obstacle->message };
    for (const struct pod_state *pod = tracked->pods; pod; pod = pod->next)
        workers[seen.worker_count++] = view_of(pass, pod);
    lifecycle_decide(&pass->run.spec, &pass->run.status, &seen, decision);
    free(workers);
}

/* `invalid` is what is wrong with the spec, or NULL. */
static void decide(const struct pass *pass, const char *invalid, struct decision *decision)
{
    const struct run *run = &pass->run;
    if (deleted_ms(run) || pass->tracked->gone)
        lifecycle_abort(&run->status, "Deleted", "The run was deleted before it finished", pass->now_ms,
                        decision);
    else if (invalid)
        lifecycle_abort(&run->status, "InvalidSpec", invalid, pass->now_ms, decision);
    else
        decide_from_pods(pass, decision);
    decision->status.recorded |= pass->tracked->outcome_stored;
}

static uint64_t hash_json(const cJSON *document)
{
    char *text = json_print(document);
    uint64_t hash = object_hash(text);
    free(text);
    return hash;
}

/* Gives the recorder the run as the cluster holds it, and the events that led there. */
static void publish(struct pass *pass, const struct run_event *events, size_t event_count)
{
    struct tracked *tracked = pass->tracked;
    struct recorder *recorder = pass->controller->recorder;
    bool final = status_is_final(&pass->run.status);
    cJSON *record = run_record(&pass->run);
    uint64_t hash = hash_json(record);
    bool changed = hash != tracked->record_hash && !pass->run.status.recorded;
    /* Events need the run to be there, and `Recorded` must come after the last of them. */
    if (changed && !(final && tracked->record_hash))
        recorder_put_run(recorder, tracked->uid, record, false);
    for (size_t i = 0; i < event_count; i++)
        if (pass_announce(pass, &events[i]))
            recorder_add_event(recorder, tracked->uid, &events[i], pass->now_ms);
    if (changed && final)
        recorder_put_run(recorder, tracked->uid, record, true);
    tracked->record_hash = hash;
    cJSON_Delete(record);
}

static bool on_status_written(const struct errand *errand, const struct kube_reply *reply)
{
    struct tracked *tracked = errand->tracked;
    struct decision *decision = tracked->unpublished;
    tracked->unpublished = NULL;
    if (on_run_written(errand, reply) && tracked->resource) {
        struct pass pass;
        struct ls_error err;
        ls_status ignored = pass_open(&pass, errand->controller, tracked, &err); /* Invalid runs count too. */
        (void)ignored;
        publish(&pass, decision->events, decision->event_count);
        pass_close(&pass);
    }
    if (!reply->ok)
        tracked->written_hash = 0;
    tracked->status_failed = !reply->ok;
    free(decision);
    return reply->ok;
}

static cJSON *status_document(const struct run *run)
{
    cJSON *status = run_status_document(run);
    if (run->resolved && run->spec.volume.enabled && !json_get(status, "claimName")) {
        char claim[CLAIM_NAME_SIZE];
        object_claim_name(run, claim);
        json_set_string(status, "claimName", claim);
    }
    return status;
}

/* True if the cluster already holds this status. If not, it is on its way there. */
static bool store_status(struct pass *pass, const struct decision *decision)
{
    struct tracked *tracked = pass->tracked;
    cJSON *status = status_document(&pass->run);
    if (cJSON_Compare(status, json_get(pass->run.resource, "status"), true)) {
        cJSON_Delete(status);
        tracked->status_failed = false;
        return true;
    }
    cJSON *resource = json_copy(pass->run.resource);
    json_set(resource, "status", status);
    /* An older definition prunes fields that it lacks. Writing the same again would never end. */
    uint64_t hash = hash_json(resource);
    bool futile = hash == tracked->written_hash;
    if (futile || (tracked->status_failed && clock_monotonic_ms() < tracked->retry_ms)) {
        cJSON_Delete(resource);
        return futile;
    }
    tracked->written_hash = hash;
    tracked->unpublished = memory_new(1, sizeof *decision);
    *tracked->unpublished = *decision;
    pass_call(pass, "PUT", run_path(&pass->run, "/status"), pass->run.name, resource, on_status_written);
    return false;
}

static void wake_at(struct pass *pass, int64_t wall_ms)
{
    cache_wake(&pass->controller->cache, pass->tracked, LS_MAX(wall_ms - pass->now_ms, 1));
}

static bool out_of_patience(struct pass *pass)
{
    int64_t limit_ms =
        LS_MAX(deleted_ms(&pass->run), pass->controller->leading_since_ms) + DELETION_PATIENCE_MS;
    if (deleted_ms(&pass->run) && pass->now_ms < limit_ms)
        wake_at(pass, limit_ms);
    return deleted_ms(&pass->run) && pass->now_ms >= limit_ms;
}

static void revoke_login(struct pass *pass)
{
    if (!pass->tracked->revoke_asked)
        recorder_revoke(pass->controller->recorder, pass->tracked->uid);
    pass->tracked->revoke_asked = true;
}

/* The login goes only when no agent can still be flushing. Its receipt also vouches for the output before it.
 */
static void wind_up(struct pass *pass, bool logs_kept)
{
    struct tracked *tracked = pass->tracked;
    bool ended = logs_kept, give_up = out_of_patience(pass);
    for (const struct pod_state *pod = tracked->pods; pod; pod = pod->next)
        ended &= pod->ended;
    if (ended || give_up)
        revoke_login(pass);
    if (give_up || (tracked->login_revoked && pass->run.status.recorded))
        set_finalizer(pass, false);
}

static bool on_expired(const struct errand *errand, const struct kube_reply *reply)
{
    errand->tracked->expired = reply->ok || reply->status == HTTP_NOT_FOUND;
    return errand->tracked->expired;
}

/* Not if its time to live has been changed meanwhile. */
static void expire(struct pass *pass)
{
    cJSON *options = cJSON_CreateObject();
    json_set_string(options, "preconditions.uid", pass->run.uid);
    json_set_string(options, "preconditions.resourceVersion", pass->tracked->version);
    pass_call(pass, "DELETE", run_path(&pass->run, ""), pass->run.name, options, on_expired);
}

static void act(struct pass *pass, const struct decision *decision)
{
    const struct run *run = &pass->run;
    bool held = has_finalizer(run, FINALIZER);
    bool logs_kept = removal_advance(pass, deleted_ms(run) && !has_finalizer(run, "orphan"), held);
    if (status_is_final(&run->status)) {
        if (held)
            wind_up(pass, logs_kept);
        else if (decision->expire && !pass->tracked->expired)
            expire(pass);
        return;
    }
    children_ensure_login(pass);
    children_ensure_claim(pass);
    children_find_files(pass);
    children_ensure_service(pass);
    if (decision->start)
        children_start_pods(pass);
}

/* Before anything is decided that would replace the status. */
static void publish_untold(struct pass *pass)
{
    struct run_event events[2];
    size_t count = replay_failure(&pass->run.status, &events[0]);
    count += replay_event(&pass->run.status, &events[count]);
    if (count)
        publish(pass, events, count);
}

static void step(struct pass *pass, const char *invalid)
{
    struct tracked *tracked = pass->tracked;
    bool held = has_finalizer(&pass->run, FINALIZER);
    int64_t backoff_ms = tracked->retry_ms - clock_monotonic_ms();
    if (backoff_ms > 0)
        cache_wake(&pass->controller->cache, tracked, backoff_ms);
    if (!held && deleted_ms(&pass->run))
        return;
    if (!held && !pass->run.status.recorded) {
        if (backoff_ms <= 0)
            set_finalizer(pass, true);
        return;
    }
    if (!tracked->record_hash || tracked->status_failed)
        publish_untold(pass);
    struct decision decision;
    decide(pass, invalid, &decision);
    pass->run.status = decision.status;
    if (decision.wake_ms)
        wake_at(pass, decision.wake_ms);
    if (!store_status(pass, &decision))
        return;
    publish(pass, decision.events, decision.event_count);
    polling_advance(pass);
    if (backoff_ms > 0)
        return;
    act(pass, &decision);
    if (!tracked->calls)
        tracked->failures = 0;
}

/* The run is gone. If someone took its finalizer away, Postgres must not show it as running for ever. */
static void record_loss(struct pass *pass)
{
    if (!pass->tracked->record_hash)
        return;
    struct decision decision;
    decide(pass, NULL, &decision);
    pass->run.status = decision.status;
    publish(pass, decision.events, decision.event_count);
    if (pass->tracked->has_login)
        revoke_login(pass);
}

void reconcile(struct controller *controller, struct tracked *tracked)
{
    if (tracked->calls)
        return;
    if (tracked->resource) {
        struct pass pass;
        struct ls_error err;
        ls_status rc = pass_open(&pass, controller, tracked, &err);
        if (tracked->gone)
            record_loss(&pass);
        else
            step(&pass, rc == LS_OK ? NULL : err.text);
        pass_close(&pass);
    }
    if (!tracked->calls)
        cache_drop_departed(&controller->cache, tracked);
    if (tracked->gone)
        tracked_drop_resource(tracked);
    if ((tracked->gone || !*tracked->version) && !tracked->pods && !tracked->polls && !tracked->log_reads)
        cache_forget(&controller->cache, tracked);
}
