#include "operator/leftovers.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "operator/merge.h"

enum {
    FIRST_PAUSE_MS = 2000,
    LONGEST_PAUSE_MS = 300000,
    POD_PATIENCE_MS = 600000, /* Twice the drain's own timeout: it may never be scheduled, or hang. */
};

void leftovers_read(struct leftovers *leftovers, const cJSON *status)
{
    const cJSON *delivery = json_get(status, "delivery");
    *leftovers = (struct leftovers){
        .settled_attempts = (int)json_integer(delivery, "settledAttempts", 0),
        .waiting = json_bool(delivery, "leftovers", false),
        .lost = json_bool(delivery, "lost", false),
        .drains = (int)json_integer(delivery, "drains", 0),
        .failures = (int)json_integer(delivery, "failures", 0),
        .next_drain_ms = json_time_ms(delivery, "nextDrainAt"),
    };
    TEXT_COPY(leftovers->message, json_string(delivery, "lastError", NULL));
}

static const struct pod_state *present_drain(const struct leftovers *leftovers, const struct tracked *tracked)
{
    const struct pod_state *pod = tracked->pods;
    while (pod && pod->drain != leftovers->drains + 1)
        pod = pod->next;
    return pod;
}

/* Returns the reason, and the message for the caller to free. */
static const char *explain(const struct leftovers *leftovers, const struct tracked *tracked, char **message)
{
    const struct pod_state *pod = present_drain(leftovers, tracked);
    const char *obstacle = pod ? pod->worker.waiting_message : tracked->drain.refusal.message;
    if (obstacle) {
        *message = text_format("the pod that is to deliver the leftover points cannot start: %s", obstacle);
        return "DrainBlocked";
    }
    if (pod) {
        *message = text_format("pod %s delivers the leftover points", pod->name);
        return "Draining";
    }
    *message =
        leftovers->failures
            ? text_format("the leftover points will be tried again: %s", leftovers->message)
            : text_format("points may be left on the volume, until no worker runs and Postgres answers");
    return leftovers->failures ? "DrainFailed" : "WaitingForDatabase";
}

void leftovers_write(const struct leftovers *leftovers, const struct tracked *tracked, cJSON *status)
{
    cJSON *recorded = merge_find(json_get(status, "conditions"), "type", "Recorded");
    if (leftovers->settled_attempts)
        json_set_number(status, "delivery.settledAttempts", leftovers->settled_attempts);
    if (leftovers->drains)
        json_set_number(status, "delivery.drains", leftovers->drains);
    if (leftovers->failures)
        json_set_number(status, "delivery.failures", leftovers->failures);
    json_set_time(status, "delivery.nextDrainAt", leftovers->next_drain_ms, 3);
    json_set_string(status, "delivery.lastError", leftovers->message);
    if (leftovers->lost)
        json_set_bool(status, "delivery.lost", true);
    if (leftovers->lost && text_equal(json_string(recorded, "status", NULL), "True"))
        json_set_string(recorded, "reason", "Incomplete");
    if (!leftovers->waiting)
        return;
    char *message;
    const char *reason = explain(leftovers, tracked, &message);
    json_set_bool(status, "delivery.leftovers", true);
    if (recorded) {
        json_set_string(recorded, "reason", reason);
        json_set_string(recorded, "message", message);
    }
    json_set_string(status, "delivery.message", message);
    free(message);
}

static bool is_over(const struct pod_state *pod)
{
    return pod->ended || pod->forced;
}

void leftovers_take_over(const struct leftovers *leftovers, const struct run_status *stored,
                         struct tracked *tracked)
{
    int present = 0;
    for (const struct pod_state *pod = tracked->pods; pod; pod = pod->next)
        present += !pod->drain && pod->worker.attempt == stored->attempt;
    bool vanished = stored->launched && present < stored->workers;
    int doubted = stored->attempt + vanished;
    if (doubted > leftovers->settled_attempts)
        tracked->doubted_attempts = LS_MAX(tracked->doubted_attempts, doubted);
}

bool leftovers_at_rest(const struct tracked *tracked, const struct run_status *status)
{
    bool at_rest = status_is_final(status) || status->phase == PHASE_SUSPENDED;
    for (const struct pod_state *pod = tracked->pods; pod; pod = pod->next)
        at_rest &= pod->drain || is_over(pod);
    return at_rest;
}

bool leftovers_have_pod(const struct tracked *tracked)
{
    for (const struct pod_state *pod = tracked->pods; pod; pod = pod->next)
        if (pod->drain && !pod->forced)
            return true;
    return false;
}

char *leftovers_describe(const struct tracked *tracked)
{
    int64_t count = tracked->undelivered;
    for (const struct pod_state *pod = tracked->pods; pod; pod = pod->next)
        count += pod->drain ? 0 : LS_MAX(pod->undelivered, 0);
    return count ? text_format("agents reported %" PRId64 " undelivered bytes", count)
                 : text_format("an agent ended without confirming that its points were delivered");
}

static void warn(struct decision *decision, const char *reason, int number, char *message)
{
    if (decision->event_count < LS_COUNT(decision->events)) {
        struct run_event *event = &decision->events[decision->event_count++];
        event->warning = true;
        snprintf(event->key, sizeof event->key, "%d-%s", number, reason);
        TEXT_COPY(event->reason, reason);
        TEXT_COPY(event->message, message);
    }
    free(message);
}

static void stop_waiting(struct leftovers *leftovers)
{
    *leftovers = (struct leftovers){ .settled_attempts = leftovers->settled_attempts,
                                     .lost = leftovers->lost,
                                     .drains = leftovers->drains };
}

static void give_up(struct leftovers *leftovers, const struct tracked *tracked, const char *why,
                    struct decision *decision)
{
    char *what = leftovers_describe(tracked);
    warn(decision, "PointsLost", leftovers->settled_attempts, text_format("%s, and %s", what, why));
    free(what);
    leftovers->lost = true;
    stop_waiting(leftovers);
}

static void settle_attempts(struct leftovers *leftovers, const struct tracked *tracked,
                            const struct run_status *status)
{
    int settled = status->attempt + status_is_final(status), doubted = tracked->doubted_attempts;
    for (const struct pod_state *pod = tracked->pods; pod; pod = pod->next) {
        if (pod->drain)
            continue;
        if (!is_over(pod))
            settled = LS_MIN(settled, pod->worker.attempt);
        else if (pod->undelivered)
            doubted = LS_MAX(doubted, pod->worker.attempt + 1);
    }
    if (settled <= leftovers->settled_attempts)
        return;
    leftovers->waiting |= doubted > leftovers->settled_attempts;
    leftovers->settled_attempts = settled;
}

static void note_failure(struct leftovers *leftovers, const struct pod_state *pod, int64_t now_ms,
                         struct decision *decision)
{
    const char *cause = pod->drain_error ? pod->drain_error : pod->worker.disruption;
    cause = cause ? cause : pod->worker.waiting_message;
    TEXT_COPY(leftovers->message, cause ? cause : "the drain did not finish");
    int64_t pause_ms = (int64_t)FIRST_PAUSE_MS << LS_MIN(leftovers->failures, 10);
    leftovers->next_drain_ms = now_ms + LS_MIN(pause_ms, LONGEST_PAUSE_MS);
    if (leftovers->failures++ == 0)
        warn(decision, "DrainFailed", pod->drain,
             text_format("the leftover points will be tried again: %s", leftovers->message));
}

/* Returns when to look again, or 0. */
static int64_t follow_drain(struct leftovers *leftovers, const struct pod_state *pod, bool at_rest,
                            int64_t now_ms, struct decision *decision)
{
    int64_t deadline_ms = pod->created_ms + POD_PATIENCE_MS;
    if (at_rest && !is_over(pod) && now_ms < deadline_ms)
        return deadline_ms;
    leftovers->drains++;
    if (at_rest && pod->ended && !pod->undelivered)
        stop_waiting(leftovers);
    else if (at_rest)
        note_failure(leftovers, pod, now_ms, decision);
    return leftovers->next_drain_ms;
}

void leftovers_decide(struct leftovers *leftovers, const struct tracked *tracked, bool has_claim,
                      int64_t now_ms, struct decision *decision)
{
    if (decision->status.recorded)
        return;
    settle_attempts(leftovers, tracked, &decision->status);
    bool at_rest = leftovers_at_rest(tracked, &decision->status);
    bool prepared = tracked->drain.prepared == leftovers->drains + 1;
    const struct pod_state *pod = present_drain(leftovers, tracked);
    int64_t wake_ms = leftovers->next_drain_ms;
    if (pod)
        wake_ms = follow_drain(leftovers, pod, at_rest, now_ms, decision);
    else if (leftovers->waiting && !has_claim)
        give_up(leftovers, tracked, "the run has no volume to keep them", decision);
    else if (leftovers->waiting && at_rest && prepared && tracked->claim.gone)
        give_up(leftovers, tracked, "the run's claim is gone", decision);
    else if (leftovers->waiting && at_rest && prepared && tracked->login_refused)
        give_up(leftovers, tracked, "Postgres no longer has the run", decision);
    if (wake_ms > now_ms && (!decision->wake_ms || wake_ms < decision->wake_ms))
        decision->wake_ms = wake_ms;
}
