/* Whatever the lifecycle announces last must follow from the status that it leaves. */
#include "tests/unit/support.h"

#include "operator/replay.h"

struct story {
    struct run_spec spec;
    struct run_status status;
    int64_t now_ms;
};

static void expect(struct story *story, const struct worker_view *worker, const char *reason)
{
    struct observation seen = { .now_ms = story->now_ms += 10000,
                                .workers = worker,
                                .worker_count = worker != NULL };
    struct decision decision;
    struct run_event again;
    lifecycle_decide(&story->spec, &story->status, &seen, &decision);
    cJSON *stored = status_write(&decision.status, NULL);
    status_read(&story->status, stored);
    cJSON_Delete(stored);
    assert_int_equal(decision.event_count, reason != NULL);
    assert_int_equal(replay_event(&story->status, &again), reason != NULL);
    if (!reason)
        return;
    assert_string_equal(again.reason, reason);
    assert_string_equal(again.key, decision.events[0].key);
    assert_string_equal(again.message, decision.events[0].message);
    assert_int_equal(again.warning, decision.events[0].warning);
}

static void each_event_follows_from_its_status(void **state)
{
    (void)state;
    struct story story = { .spec = { .workers = 1,
                                     .custom = true,
                                     .max_restarts = 1,
                                     .start_deadline_ms = 600000,
                                     .ttl_ms = -1 },
                           .now_ms = 1700000000000 };
    expect(&story, NULL, NULL);
    expect(&story, &(struct worker_view){ .waiting_reason = "Unschedulable" }, "Unschedulable");
    expect(&story, &(struct worker_view){ .state = WORKER_RUNNING }, "Started");
    expect(&story, &(struct worker_view){ .state = WORKER_EXITED, .exit_code = 137, .oom_killed = true },
           "OutOfMemory");
    story.spec.workers = 2;
    expect(&story, NULL, "Resized");
    struct run_event failure;
    assert_true(replay_failure(&story.status, &failure));
    assert_string_equal(failure.key, "0-OutOfMemory");
    story.spec.suspend = true;
    expect(&story, NULL, "Suspended");
    story.spec.suspend = false;
    story.spec.workers = 1;
    expect(&story, NULL, "Resumed");
    expect(
        &story,
        &(struct worker_view){ .attempt = 2, .state = WORKER_EXITED, .exit_code = 137, .oom_killed = true },
        "OutOfMemory");
    assert_int_equal(story.status.phase, PHASE_FAILED);
    story.status.recorded = true;
    expect(&story, NULL, NULL);
}

int main(void)
{
    const struct CMUnitTest tests[] = { cmocka_unit_test(each_event_follows_from_its_status) };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
