/* Each step goes through the stored status, as if a new operator made every decision. */
#include "tests/unit/support.h"

#include <stdio.h>

#include "operator/leftovers.h"
#include "operator/objects.h"
#include "operator/recent_events.h"

#define REPORTS(count) \
    "phase: Succeeded, initContainerStatuses: [{name: agent, containerID: c, " \
    "state: {terminated: {message: '{\"undelivered\": " #count "}'}}}]"
#define DRAINED(code, words) \
    "phase: Failed, containerStatuses: [{name: agent, state: {terminated: {exitCode: " #code \
    ", message: '" words "'}}}]"
#define RUNNING "phase: Running, initContainerStatuses: [{name: agent, containerID: c}]"

struct story {
    struct cache cache;
    struct leftovers leftovers;
    struct decision decision;
    bool no_claim;
    int version;
    int64_t now_ms;
};

static void see(struct story *story, const char *label, int number, const char *spec, const char *status,
                bool deleted)
{
    char *text =
        text_format("{metadata: {name: '%s-%d', uid: p, resourceVersion: '%d', ownerReferences: [{uid: u}], "
                    "creationTimestamp: '1970-01-01T00:00:01Z', labels: {" RUN_LABEL_UID
                    ": u, %s: '%d'}}, spec: {%s}, status: {%s}}",
                    label, number, ++story->version, label, number, spec, status);
    cJSON *pod = document(text);
    cache_on_pod(&story->cache, pod, deleted);
    cJSON_Delete(pod);
    free(text);
}

static void see_worker(struct story *story, int attempt, const char *status, bool deleted)
{
    see(story, RUN_LABEL_ATTEMPT, attempt, "nodeName: a", status, deleted);
}

static void see_drain(struct story *story, int number, const char *status)
{
    see(story, LABEL_DRAIN, number, "nodeName: a", status, false);
}

static const struct leftovers *decide(struct story *story, enum run_phase phase, int attempt)
{
    const struct tracked *tracked = cache_find(&story->cache, "u");
    story->decision = (struct decision){ .status = { .phase = phase, .attempt = attempt } };
    leftovers_decide(&story->leftovers, tracked, !story->no_claim, story->now_ms, &story->decision);
    cJSON *status = cJSON_CreateObject();
    leftovers_write(&story->leftovers, tracked, status);
    leftovers_read(&story->leftovers, status);
    cJSON_Delete(status);
    return &story->leftovers;
}

static void only_an_agents_word_spares_the_drain(void **state)
{
    (void)state;
    static const struct {
        const char *spec, *status;
        bool deleted, waiting;
    } cases[] = {
        { "nodeName: a", REPORTS(0), false, false },
        { "nodeName: a", REPORTS(0), true, false },
        { "", "phase: Pending", true, false },
        { "nodeName: a", "phase: Failed", false, false },
        { "nodeName: a", REPORTS(7), false, true },
        { "nodeName: a", REPORTS(7), true, true },
        { "nodeName: a", REPORTS(-7), false, true },
        { "nodeName: a", REPORTS(none), false, true },
        { "nodeName: a", RUNNING, true, true },
        { "nodeName: a", "phase: Pending", true, true },
        { "nodeName: a",
          "phase: Failed, initContainerStatuses: [{name: agent, restartCount: 1, "
          "state: {terminated: {message: '{\"undelivered\": 0}'}}}]",
          false, true },
    };
    for (size_t i = 0; i < LS_COUNT(cases); i++) {
        struct story story = { 0 };
        see_worker(&story, 0, RUNNING, false);
        assert_int_equal(decide(&story, PHASE_FAILED, 0)->settled_attempts, 0);
        see(&story, RUN_LABEL_ATTEMPT, 0, cases[i].spec, cases[i].status, cases[i].deleted);
        if (decide(&story, PHASE_FAILED, 0)->waiting != cases[i].waiting)
            fail_now("case %zu: %s", i, cases[i].status);
        assert_int_equal(story.leftovers.settled_attempts, 1);
        cache_free(&story.cache);
    }
}

static void an_early_attempts_points_are_drained_with_backoff(void **state)
{
    (void)state;
    struct story story = { .now_ms = 5000 };
    see_worker(&story, 0, RUNNING, false);
    see_worker(&story, 0, RUNNING, true);
    see_worker(&story, 1, RUNNING, false);
    assert_true(decide(&story, PHASE_RUNNING, 1)->waiting);
    cache_free(&story.cache);
    story.cache = (struct cache){ 0 };
    see_worker(&story, 1, REPORTS(0), false);
    assert_true(decide(&story, PHASE_SUCCEEDED, 1)->waiting);

    see_drain(&story, 1, DRAINED(1, "{\"message\": \"no route\"}"));
    assert_int_equal(decide(&story, PHASE_SUCCEEDED, 1)->next_drain_ms, 7000);
    assert_string_equal(story.leftovers.message, "no route");
    assert_string_equal(story.decision.events[0].reason, "DrainFailed");
    assert_int_equal(decide(&story, PHASE_SUCCEEDED, 1)->drains, 1);
    assert_int_equal(story.decision.wake_ms, 7000);

    see_drain(&story, 2, "phase: Pending");
    assert_int_equal(decide(&story, PHASE_SUCCEEDED, 1)->drains, 1);
    story.now_ms = story.decision.wake_ms;
    assert_int_equal(decide(&story, PHASE_SUCCEEDED, 1)->next_drain_ms, story.now_ms + 4000);
    assert_int_equal(story.decision.event_count, 0);

    see_drain(&story, 3, DRAINED(0, ""));
    assert_false(decide(&story, PHASE_SUCCEEDED, 1)->waiting);
    assert_false(decide(&story, PHASE_SUCCEEDED, 1)->waiting);
    assert_int_equal(story.leftovers.drains, 3);
    cache_free(&story.cache);
}

static void resuming_calls_the_drain_off(void **state)
{
    (void)state;
    struct story story = { 0 };
    see_worker(&story, 0, REPORTS(3), false);
    assert_true(decide(&story, PHASE_SUSPENDED, 1)->waiting);
    see_drain(&story, 1, "phase: Running");
    assert_int_equal(decide(&story, PHASE_SUSPENDED, 1)->drains, 0);
    assert_int_equal(decide(&story, PHASE_RESTARTING, 1)->drains, 1);
    assert_true(story.leftovers.waiting && !story.leftovers.failures);
    cache_free(&story.cache);
}

static void a_new_operator_doubts_what_it_did_not_see(void **state)
{
    (void)state;
    static const struct {
        int settled, workers;
        bool waiting;
    } cases[] = { { 1, 1, false }, { 0, 1, true }, { 1, 2, true }, { 2, 2, false } };
    for (size_t i = 0; i < LS_COUNT(cases); i++) {
        struct story story = { .leftovers.settled_attempts = cases[i].settled };
        see_worker(&story, 1, REPORTS(0), false);
        struct run_status stored = { .attempt = 1, .launched = true, .workers = cases[i].workers };
        leftovers_take_over(&story.leftovers, &stored, cache_find(&story.cache, "u"));
        assert_int_equal(decide(&story, PHASE_FAILED, 1)->waiting, cases[i].waiting);
        cache_free(&story.cache);
    }
}

static void points_out_of_reach_are_told_of_once(void **state)
{
    (void)state;
    for (int cause = 0; cause < 3; cause++) {
        struct story story = { .no_claim = cause == 0 };
        see_worker(&story, 0, REPORTS(12), false);
        struct tracked *tracked = cache_find(&story.cache, "u");
        tracked->drain.prepared = 1;
        tracked->claim.gone = cause == 1;
        tracked->login_refused = cause == 2;
        assert_true(decide(&story, PHASE_SUCCEEDED, 0)->lost);
        assert_contains(story.decision.events[0].message, "12 undelivered");
        assert_false(decide(&story, PHASE_SUCCEEDED, 0)->waiting);
        assert_int_equal(story.decision.event_count, 0);
        cache_free(&story.cache);
    }
}

static void recent_events_are_bounded_and_go_once_stored(void **state)
{
    (void)state;
    cJSON *status = cJSON_CreateObject();
    struct run_event event = { .warning = true, .reason = "Crashed", .message = "rank 1 was killed" }, read;
    for (int i = 0; i < 200; i++) {
        snprintf(event.key, sizeof event.key, "%d-Crashed", i / 2);
        recent_events_add(status, &event, 1000 + i);
    }
    struct told_event told[] = { { object_hash("36-Crashed"), true }, { object_hash("37-Crashed"), false } };
    recent_events_prune(status, &(struct tracked){ .told = told, .told_count = LS_COUNT(told) });
    const cJSON *list = json_get(status, RECENT_EVENTS);
    assert_int_equal(cJSON_GetArraySize(list), MOST_RECENT_EVENTS - 1);
    assert_int_equal(recent_events_read(list->child, &read), 1074);
    assert_string_equal(read.key, "37-Crashed");
    assert_string_equal(read.message, event.message);
    assert_true(read.warning);
    cJSON_Delete(status);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(only_an_agents_word_spares_the_drain),
        cmocka_unit_test(an_early_attempts_points_are_drained_with_backoff),
        cmocka_unit_test(resuming_calls_the_drain_off),
        cmocka_unit_test(a_new_operator_doubts_what_it_did_not_see),
        cmocka_unit_test(points_out_of_reach_are_told_of_once),
        cmocka_unit_test(recent_events_are_bounded_and_go_once_stored),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
