#include "operator/kube/lease.h"

#include <stdlib.h>

#include "base/clock.h"
#include "base/log.h"

enum {
    LOOK_EVERY_MS = 1000,
    RELEASE_PATIENCE_MS = 3000,
    LONGEST_DURATION_SECONDS = 3600,
    OUTAGE_DURATIONS = 4, /* How long a leader waits for the server, without writing, before it gives up. */
};

static int64_t renew_every_ms(const struct lease *lease)
{
    return lease->duration_ms * 2 / 15;
}

int64_t lease_write_until_ms(const struct lease *lease)
{
    return lease->role == LEASE_LEADER ? lease->renewed_ms + lease->duration_ms * 2 / 3 : 0;
}

int64_t lease_safe_until_ms(const struct lease *lease)
{
    return lease->role == LEASE_LEADER ? lease->renewed_ms + lease->duration_ms * 14 / 15 : 0;
}

static const char *holder(const cJSON *object)
{
    return json_string(object, "spec.holderIdentity", "");
}

static bool is_ours(const struct lease *lease)
{
    return text_equal(holder(lease->known), lease->identity);
}

static void remember(struct lease *lease, const cJSON *object)
{
    int64_t now_ms = clock_monotonic_ms();
    /* Only the spec: a tool that keeps relabelling a dead leader's Lease must not keep it alive. */
    if (!cJSON_Compare(json_get(object, "spec"), json_get(lease->known, "spec"), true)) {
        int64_t seconds = json_integer(object, "spec.leaseDurationSeconds", lease->duration_ms / 1000);
        lease->expires_ms = now_ms + 1000 * LS_MIN(LS_MAX(seconds, 1), LONGEST_DURATION_SECONDS);
    }
    cJSON_Delete(lease->known);
    lease->known = json_copy(object);
    lease->absent = false;
}

static void note_failure(struct lease *lease, const struct kube_reply *reply)
{
    lease->failed_ms = clock_monotonic_ms();
    lease->due_ms =
        lease->failed_ms + LS_MAX(reply->retry_after_ms, LS_MIN(renew_every_ms(lease) / 2, LOOK_EVERY_MS));
    lease->failures++;
    if ((lease->failures & (lease->failures - 1)) == 0 &&
        !reply->abandoned) /* A streak is logged ever less. */
        log_warning("Lease %s/%s: %s", lease->namespace, lease->name, reply->message);
}

static bool has_expired(const struct lease *lease)
{
    /* What kept us from the server may have kept the leader from it too, so it gets a moment to renew. */
    int64_t grace_ms = LS_MIN(lease->failed_ms + lease->duration_ms / 3,
                              lease->expires_ms + OUTAGE_DURATIONS * lease->duration_ms);
    /* By when we asked: the answer may have waited while this process was frozen. */
    return lease->sent_ms >= LS_MAX(lease->expires_ms, grace_ms);
}

static void on_read(void *context, const struct kube_reply *reply)
{
    struct lease *lease = context;
    lease->busy = false;
    if (!reply->ok && reply->status != HTTP_NOT_FOUND) {
        note_failure(lease, reply);
        return;
    }
    const char *name = holder(reply->body);
    if (*name && !text_equal(name, lease->identity) && !text_equal(name, holder(lease->known)))
        log_info("%s leads", name);
    if (reply->ok)
        remember(lease, reply->body);
    /* The holder of a Lease that was deleted may not know yet, so its time still runs. */
    lease->absent = !reply->ok;
    if (lease->role == LEASE_LEADER && !is_ours(lease))
        lease->role = LEASE_LOST;
    lease->writable = is_ours(lease) || !*holder(lease->known) || has_expired(lease);
    if (!lease->writable) {
        lease->failures = 0;
        lease->heard_ms = clock_monotonic_ms();
        lease->due_ms = lease->heard_ms + LS_MIN(renew_every_ms(lease), LOOK_EVERY_MS);
    }
}

static void on_written(void *context, const struct kube_reply *reply)
{
    struct lease *lease = context;
    lease->busy = false;
    lease->writable = reply->ok;
    if (reply->status == HTTP_CONFLICT) {
        lease->due_ms = clock_monotonic_ms() + renew_every_ms(lease) / 20;
        return;
    }
    if (!reply->ok) {
        note_failure(lease, reply);
        return;
    }
    remember(lease, reply->body);
    lease->failures = 0;
    lease->heard_ms = clock_monotonic_ms();
    lease->renewed_ms = lease->sent_ms;
    lease->due_ms = lease->sent_ms + renew_every_ms(lease);
    if (lease->role == LEASE_STANDBY && !lease->leaving) {
        lease->role = LEASE_LEADER;
        log_info("leading as %s", lease->identity);
    }
}

/* It keeps the resourceVersion that we know, so the write fails if anyone was quicker. */
static cJSON *next_state(const struct lease *lease)
{
    cJSON *object = lease->absent ? cJSON_CreateObject() : json_copy(lease->known);
    int64_t now_ms = clock_wall_ms();
    json_set_string(object, "apiVersion", "coordination.k8s.io/v1");
    json_set_string(object, "kind", "Lease");
    json_set_string(object, "metadata.name", lease->name);
    json_set(object, "spec.holderIdentity", cJSON_CreateString(lease->leaving ? "" : lease->identity));
    json_set_number(object, "spec.leaseDurationSeconds", (double)lease->duration_ms / 1000);
    json_set_time(object, "spec.renewTime", now_ms, 6);
    if (lease->absent || !is_ours(lease)) {
        json_set_time(object, "spec.acquireTime", now_ms, 6);
        json_set_number(object, "spec.leaseTransitions",
                        (double)json_integer(object, "spec.leaseTransitions", -1) + 1);
    }
    return object;
}

static void send_next(struct lease *lease)
{
    bool create = lease->writable && lease->absent;
    char *path = text_format("/apis/coordination.k8s.io/v1/namespaces/%s/leases%s%s", lease->namespace,
                             create ? "" : "/", create ? "" : lease->name);
    cJSON *body = lease->writable ? next_state(lease) : NULL;
    struct kube_call call = {
        .path = path, .urgent_ms = lease->duration_ms / 3, .on_reply = on_read, .context = lease
    };
    if (body) {
        call.method = create ? "POST" : "PUT";
        call.body = body;
        call.on_reply = on_written;
    }
    lease->busy = true;
    lease->sent_ms = clock_monotonic_ms();
    kube_send(lease->kube, &call);
    cJSON_Delete(body);
    free(path);
}

int64_t lease_advance(struct lease *lease)
{
    int64_t now_ms = clock_monotonic_ms();
    if (lease->role == LEASE_LEADER && now_ms > lease->renewed_ms + OUTAGE_DURATIONS * lease->duration_ms)
        lease->role = LEASE_LOST;
    if (lease->busy || lease->role == LEASE_LOST)
        return INT64_MAX;
    if (now_ms < lease->due_ms)
        return lease->due_ms;
    send_next(lease);
    return INT64_MAX;
}

void lease_close(struct lease *lease, struct credentials *credentials)
{
    int64_t deadline_ms = clock_monotonic_ms() + RELEASE_PATIENCE_MS;
    lease->kube = kube_new(credentials);
    lease->leaving = true;
    lease->role = LEASE_STANDBY;
    if (lease->writable)
        lease->due_ms = 0;
    while (is_ours(lease) && !lease->absent && clock_monotonic_ms() < deadline_ms) {
        int64_t due_ms = lease_advance(lease);
        kube_run(lease->kube, LS_MIN(due_ms, deadline_ms));
    }
    kube_free(lease->kube);
    cJSON_Delete(lease->known);
    lease->known = NULL;
}
