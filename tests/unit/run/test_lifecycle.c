#include "tests/unit/support.h"

#include "run/lifecycle.h"

#define NOW 1000000
#define STARTING .state = WORKER_STARTING
#define RUNNING .state = WORKER_RUNNING
#define EXITED(code, text) .state = WORKER_EXITED, .exit_code = (code), .exited_ms = NOW, .exit_text = (text)
#define DONE EXITED(0, "{\"outcome\":\"done\",\"step\":9}")
#define BAD_DATA EXITED(2, "{\"outcome\":\"input\",\"message\":\"a.csv:3: no label\"}")
#define LOST_PEER EXITED(1, "{\"outcome\":\"peer\",\"message\":\"rank 1 is late\"}")
#define KILLED EXITED(137, "last line")
#define UNDERWAY .phase = PHASE_RUNNING, .launched = true, .attempt_due_ms = NOW - 5000

static const struct run_spec two_workers = { .workers = 2, .max_restarts = 1, .start_deadline_ms = 60000 };

struct scene {
    const char *name;
    struct run_status before;
    size_t count;
    struct worker_view workers[2]; /* A worker's rank is its place. */
    int64_t later_ms;
    struct {
        enum run_phase phase;
        const char *reason, *message;
        bool start;
        int attempt, restarts;
    } after;
};

static const struct scene scenes[] = {
    { "a new run starts", .after = { PHASE_PENDING, "Starting", .start = true } },
    { "a half-made gang is completed", { 0 }, 1, { { RUNNING } }, .after = { PHASE_PENDING, .start = true } },
    { "all are running", { 0 }, 2, { { RUNNING }, { RUNNING } }, .after = { PHASE_RUNNING, "Started" } },
    { "one is done", { UNDERWAY }, 2, { { DONE }, { RUNNING } }, .after = { PHASE_RUNNING } },
    { "all are done",
      { UNDERWAY },
      2,
      { { DONE }, { DONE } },
      .after = { PHASE_SUCCEEDED, "Completed", "9 steps" } },
    { "done before it was seen running", { 0 }, 2, { { DONE }, { DONE } }, .after = { PHASE_SUCCEEDED } },
    { "exit 0 alone is no success",
      { UNDERWAY },
      2,
      { { DONE }, { EXITED(0, "") } },
      .after = { PHASE_RESTARTING, "Crashed", .attempt = 1, .restarts = 1 } },
    { "bad data fails at once",
      { UNDERWAY },
      2,
      { { LOST_PEER }, { BAD_DATA } },
      .after = { PHASE_FAILED, "InvalidData", "rank 1: a.csv:3: no label" } },
    { "a failure before all have started",
      { 0 },
      2,
      { { BAD_DATA }, { STARTING } },
      .after = { PHASE_FAILED } },
    { "a crash outranks its peer",
      { UNDERWAY },
      2,
      { { LOST_PEER }, { KILLED } },
      .after = { PHASE_RESTARTING, "Crashed", "rank 1 was killed by SIGKILL", .attempt = 1, .restarts = 1 } },
    { "no restarts left",
      { UNDERWAY, .restarts = 1 },
      2,
      { { RUNNING }, { KILLED, .oom_killed = true } },
      .after = { PHASE_FAILED, "OutOfMemory", "last line", .restarts = 1 } },
    { "a peer's complaint waits for its cause",
      { UNDERWAY },
      2,
      { { LOST_PEER }, { RUNNING } },
      .after = { PHASE_RUNNING } },
    { "but not for ever",
      { UNDERWAY },
      2,
      { { LOST_PEER }, { RUNNING } },
      4000,
      .after = { PHASE_RESTARTING, "PeerLost", "rank 1 is late", .attempt = 1, .restarts = 1 } },
    { "an eviction does not count",
      { UNDERWAY, .restarts = 1 },
      2,
      { { KILLED }, { KILLED, .disruption = "evicted" } },
      .after = { PHASE_RESTARTING, "Disrupted", "evicted", .attempt = 1, .restarts = 1 } },
    { "nor does a vanished pod",
      { UNDERWAY },
      1,
      { { RUNNING } },
      .after = { PHASE_RESTARTING, "Disrupted", "rank 1", .attempt = 1 } },
    { "a restart waits for its time",
      { PHASE_RESTARTING, .attempt = 1, .attempt_due_ms = NOW + 1 },
      .after = { PHASE_RESTARTING, .attempt = 1 } },
    { "and for the old workers",
      { PHASE_RESTARTING, .attempt = 1, .attempt_due_ms = NOW },
      1,
      { { RUNNING } },
      .after = { PHASE_RESTARTING, .attempt = 1 } },
    { "but not on a lost node",
      { PHASE_RESTARTING, .attempt = 1, .attempt_due_ms = NOW },
      1,
      { { RUNNING } },
      59000,
      .after = { PHASE_RESTARTING, .attempt = 1, .start = true } },
    { "a stuck pod is explained",
      { 0 },
      2,
      { { RUNNING }, { STARTING, .waiting_reason = "Unschedulable", .waiting_message = "no room" } },
      .after = { PHASE_PENDING, "Unschedulable", "rank 1: no room" } },
    { "also at the deadline",
      { .attempt_due_ms = NOW },
      2,
      { { RUNNING }, { STARTING, .waiting_reason = "Unschedulable", .waiting_message = "no room" } },
      60000,
      .after = { PHASE_FAILED, "StartDeadlineExceeded", "no room" } },
    { "a finished run stays so without its pods", { PHASE_SUCCEEDED }, .after = { PHASE_SUCCEEDED } },
};

static void play(const struct scene *scene)
{
    struct worker_view workers[2] = { scene->workers[0], scene->workers[1] };
    workers[1].rank = 1;
    struct observation seen = { .now_ms = NOW + scene->later_ms,
                                .workers = workers,
                                .worker_count = scene->count };
    struct decision d, again;
    lifecycle_decide(&two_workers, &scene->before, &seen, &d);
    if (d.status.phase != scene->after.phase || d.start != scene->after.start ||
        d.status.attempt != scene->after.attempt || d.status.restarts != scene->after.restarts ||
        (scene->after.reason && !text_equal(d.status.reason, scene->after.reason)) ||
        (scene->after.message && !strstr(d.status.message, scene->after.message)))
        fail_now("%s: got %s (%s: %s), start %d, attempt %d, restarts %d", scene->name,
                 run_phase_names[d.status.phase], d.status.reason, d.status.message, d.start,
                 d.status.attempt, d.status.restarts);

    lifecycle_decide(&two_workers, &d.status, &seen, &again);
    if (again.event_count || again.status.phase != d.status.phase || again.status.attempt != d.status.attempt)
        fail_now("%s: deciding again changes something", scene->name);
}

static void scenes_end_as_expected(void **state)
{
    (void)state;
    for (size_t i = 0; i < LS_COUNT(scenes); i++)
        play(&scenes[i]);
}

static void progress_is_taken_at_most_every_ten_seconds(void **state)
{
    struct run_progress progress = { .step = 5, .awaited_rank = -1 };
    struct worker_view workers[] = { { RUNNING, .progress = &progress }, { RUNNING, .rank = 1 } };
    struct observation seen = { .now_ms = NOW, .workers = workers, .worker_count = 2 };
    struct decision first, second;
    (void)state;
    lifecycle_decide(&two_workers, &(struct run_status){ UNDERWAY }, &seen, &first);
    assert_int_equal(first.status.result.step, 5);
    progress.step = 6;
    seen.now_ms += 9999;
    lifecycle_decide(&two_workers, &first.status, &seen, &second);
    assert_int_equal(second.status.result.step, 5);
    seen.now_ms = second.wake_ms;
    lifecycle_decide(&two_workers, &first.status, &seen, &second);
    assert_int_equal(second.status.result.step, 6);
}

static void survivors_go_and_evidence_stays(void **state)
{
    const struct run_status failed = { PHASE_FAILED, .attempt = 1 },
                            running = { PHASE_RUNNING, .attempt = 1 };
    (void)state;
    assert_true(lifecycle_evicts(&failed, &(struct worker_view){ RUNNING, .attempt = 1 }));
    assert_false(lifecycle_evicts(&failed, &(struct worker_view){ KILLED, .attempt = 1 }));
    assert_true(lifecycle_evicts(&running, &(struct worker_view){ KILLED }));
    assert_false(lifecycle_evicts(&running, &(struct worker_view){ RUNNING, .attempt = 1 }));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(scenes_end_as_expected),
        cmocka_unit_test(progress_is_taken_at_most_every_ten_seconds),
        cmocka_unit_test(survivors_go_and_evidence_stays),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
