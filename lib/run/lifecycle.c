#include "run/lifecycle.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>

#include "run/failure.h"

enum {
    PROGRESS_EVERY_MS = 10000,
    /* A peer's complaint often shows before the death that caused it. */
    CAUSE_WAIT_MS = 3000,
    /* Old workers get this long to free their resources; on a lost node they never do. */
    LEAVING_WAIT_MS = 30000,
    FIRST_BACKOFF_MS = 500,
    MOST_BACKOFF_MS = 60000,
};

/* The inputs, with the workers sorted out. */
struct situation {
    const struct run_spec *spec;
    const struct observation *seen;
    const struct worker_view *ranks[RUN_MOST_WORKERS]; /* Of the present attempt. */
    int present, started, exited, done;
    int old_running;
};

static void survey(struct situation *s, const struct run_status *status)
{
    for (size_t i = 0; i < s->seen->worker_count; i++) {
        const struct worker_view *worker = &s->seen->workers[i];
        if (worker->attempt != status->attempt)
            s->old_running += worker->state == WORKER_RUNNING;
        else if (worker->rank >= 0 && worker->rank < s->spec->workers)
            s->ranks[worker->rank] = worker;
    }
    for (int rank = 0; rank < s->spec->workers; rank++) {
        const struct worker_view *worker = s->ranks[rank];
        s->present += worker != NULL;
        s->started += worker && worker->state != WORKER_STARTING;
        s->exited += worker && worker->state == WORKER_EXITED;
        s->done += worker_is_done(worker);
    }
}

static void wake_at(struct decision *d, int64_t time_ms)
{
    if (!d->wake_ms || time_ms < d->wake_ms)
        d->wake_ms = time_ms;
}

LS_PRINTF(3) static void describe(struct run_status *status, const char *reason, const char *format, ...)
{
    char message[RUN_MESSAGE_SIZE + 4];
    va_list args;
    va_start(args, format);
    vsnprintf(message, sizeof message, format, args);
    va_end(args);
    TEXT_COPY(status->reason, reason);
    TEXT_COPY(status->message, message);
}

/* Announces the status's present reason and message. */
static void announce(struct decision *d, bool warning)
{
    if (d->event_count == LS_COUNT(d->events))
        return;
    struct run_event *event = &d->events[d->event_count++];
    event->warning = warning;
    snprintf(event->key, sizeof event->key, "%d-%s", d->status.attempt, d->status.reason);
    TEXT_COPY(event->reason, d->status.reason);
    TEXT_COPY(event->message, d->status.message);
}

static void enter(struct run_status *status, enum run_phase phase, int64_t now_ms)
{
    if (status->phase != phase || !status->phase_since_ms)
        status->phase_since_ms = now_ms;
    status->phase = phase;
    if (status_is_final(status))
        status->finished_ms = now_ms;
}

static void fail(struct decision *d, int64_t now_ms)
{
    enter(&d->status, PHASE_FAILED, now_ms);
    announce(d, true);
}

/* Rank 0 speaks for the gang. */
static void take_result(const struct situation *s, struct run_status *status)
{
    struct exit_record record;
    exit_record_parse(&record,
                      s->ranks[0] && s->ranks[0]->state == WORKER_EXITED ? s->ranks[0]->exit_text : NULL);
    if (record.outcome == EXIT_DONE || record.result.step > 0)
        status->result = record.result;
}

static void succeed(const struct situation *s, struct decision *d)
{
    const struct spec_goal *goal = &s->spec->goal;
    const struct run_result *result = &d->status.result;
    take_result(s, &d->status);
    const double *value = goal->metric ? result_metric(result, goal->metric) : NULL;
    if (!value)
        describe(&d->status, "Completed", "finished after %" PRId64 " steps", result->step);
    else if (result->seconds_to_goal > 0)
        describe(&d->status, "GoalReached", "%s reached %.6g after %" PRId64 " steps and %.3g s",
                 goal->metric, *value, result->step, result->seconds_to_goal);
    else
        describe(&d->status, "GoalNotReached", "%s ended at %.6g after %" PRId64 " steps; the goal was %.6g",
                 goal->metric, *value, result->step, goal->value);
    enter(&d->status, PHASE_SUCCEEDED, s->seen->now_ms);
    announce(d, false);
}

static void restart(const struct situation *s, struct decision *d, bool counts)
{
    struct run_status *status = &d->status;
    int64_t pause_ms = status->phase == PHASE_RUNNING ? 0 : FIRST_BACKOFF_MS;
    if (counts)
        pause_ms = LS_MIN((int64_t)FIRST_BACKOFF_MS << LS_MIN(status->restarts, 10), MOST_BACKOFF_MS);
    announce(d, true);
    enter(status, PHASE_RESTARTING, s->seen->now_ms);
    status->restarts += counts;
    status->attempt++;
    status->launched = false;
    status->progress_ms = 0;
    status->attempt_due_ms = s->seen->now_ms + pause_ms;
    wake_at(d, status->attempt_due_ms);
}

static void handle_failure(const struct situation *s, const struct failure *failure, struct decision *d)
{
    int64_t now_ms = s->seen->now_ms, settled_ms = failure->time_ms + CAUSE_WAIT_MS;
    bool counts = failure->kind != FAILURE_DISRUPTION;
    /* The exit's time is by another machine's clock, which may be ahead. */
    bool recent = now_ms < settled_ms && failure->time_ms < now_ms + CAUSE_WAIT_MS;
    if (failure->kind == FAILURE_PEER && s->exited < s->spec->workers && recent) {
        wake_at(d, settled_ms);
        return;
    }
    take_result(s, &d->status);
    describe(&d->status, failure->reason, "%s", failure->message);
    if (failure->kind == FAILURE_INPUT) {
        fail(d, now_ms);
    } else if (counts && d->status.restarts >= s->spec->max_restarts) {
        describe(&d->status, failure->reason, "no restarts left (maxRestarts is %d): %s",
                 s->spec->max_restarts, failure->message);
        fail(d, now_ms);
    } else {
        restart(s, d, counts);
    }
}

static void keep_running(const struct situation *s, struct decision *d)
{
    struct run_status *status = &d->status;
    int64_t now_ms = s->seen->now_ms;
    if (status->phase != PHASE_RUNNING) {
        enter(status, PHASE_RUNNING, now_ms);
        describe(status, "Started", "attempt %d is running on %d worker%s", status->attempt, s->spec->workers,
                 s->spec->workers == 1 ? "" : "s");
        announce(d, false);
    }
    const struct run_progress *progress = s->ranks[0]->progress;
    if (!progress || progress->step == 0 || progress->step == status->result.step)
        return;
    if (now_ms < status->progress_ms + PROGRESS_EVERY_MS) {
        wake_at(d, status->progress_ms + PROGRESS_EVERY_MS);
        return;
    }
    status->progress_ms = now_ms;
    status->result.step = progress->step;
    if (progress->has_loss)
        result_set_metric(&status->result, "train/loss", progress->loss);
}

/* Puts what holds the start up, if anything does, into the status. */
static bool explain_wait(const struct situation *s, struct run_status *status)
{
    if (s->seen->obstacle_reason) {
        describe(status, s->seen->obstacle_reason, "%s",
                 s->seen->obstacle_message ? s->seen->obstacle_message : "");
        return true;
    }
    for (int rank = 0; rank < s->spec->workers; rank++) {
        const struct worker_view *worker = s->ranks[rank];
        if (worker && worker->state == WORKER_STARTING && worker->waiting_reason) {
            describe(status, worker->waiting_reason, "rank %d: %s", rank,
                     worker->waiting_message ? worker->waiting_message : worker->waiting_reason);
            return true;
        }
    }
    return false;
}

static void keep_starting(const struct situation *s, struct decision *d)
{
    struct run_status *status = &d->status;
    int64_t now_ms = s->seen->now_ms, deadline_ms = status->attempt_due_ms + s->spec->start_deadline_ms;
    int64_t start_ms = status->attempt_due_ms + (s->old_running && !s->present ? LEAVING_WAIT_MS : 0);
    char reason_before[RUN_REASON_SIZE];
    TEXT_COPY(reason_before, status->reason);
    bool explained = explain_wait(s, status);
    if (now_ms >= deadline_ms) {
        describe(status, "StartDeadlineExceeded", "%d of %d workers started within %" PRId64 " s%s%s",
                 s->started, s->spec->workers, s->spec->start_deadline_ms / 1000, explained ? ": " : "",
                 explained ? status->message : "");
        fail(d, now_ms);
        return;
    }
    if (explained && !text_equal(reason_before, status->reason))
        announce(d, true);
    if (!explained && status->phase == PHASE_PENDING)
        describe(status, "Starting", "waiting for the workers to start");
    d->start = s->present < s->spec->workers && now_ms >= start_ms;
    wake_at(d, now_ms < start_ms ? LS_MIN(start_ms, deadline_ms) : deadline_ms);
}

void lifecycle_decide(const struct run_spec *spec, const struct run_status *status,
                      const struct observation *seen, struct decision *decision)
{
    *decision = (struct decision){ .status = *status };
    if (status_is_final(status))
        return;
    struct situation s = { .spec = spec, .seen = seen };
    struct run_status *next = &decision->status;
    struct failure failure;
    survey(&s, status);
    failure_find(spec, status, s.ranks, &failure);
    enter(next, next->phase, seen->now_ms);
    if (!next->attempt_due_ms)
        next->attempt_due_ms = seen->now_ms;
    next->launched |= s.present == spec->workers;
    if (!next->started_ms && s.started == spec->workers)
        next->started_ms = seen->now_ms;

    if (s.done == spec->workers)
        succeed(&s, decision);
    else if (failure.kind != FAILURE_NONE)
        handle_failure(&s, &failure, decision);
    else if (s.started == spec->workers)
        keep_running(&s, decision);
    else if (status->phase != PHASE_RUNNING)
        keep_starting(&s, decision);
}

bool lifecycle_evicts(const struct run_status *decided, const struct worker_view *worker)
{
    if (worker->leaving)
        return false;
    return worker->attempt != decided->attempt ||
           (status_is_final(decided) && worker->state != WORKER_EXITED);
}

void lifecycle_abort(const struct run_status *status, const char *reason, const char *message, int64_t now_ms,
                     struct decision *decision)
{
    *decision = (struct decision){ .status = *status };
    if (status_is_final(status))
        return;
    describe(&decision->status, reason, "%s", message);
    fail(decision, now_ms);
}
