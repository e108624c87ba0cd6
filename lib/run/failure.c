#include "run/failure.h"

#include <signal.h>
#include <string.h>

#include "base/text.h"

bool worker_is_done(const struct worker_view *worker)
{
    if (!worker || worker->state != WORKER_EXITED || worker->exit_code != 0)
        return false;
    struct exit_record record;
    exit_record_parse(&record, worker->exit_text);
    return record.outcome == EXIT_DONE;
}

static enum failure_kind explain_crash(const struct worker_view *worker, const struct exit_record *record,
                                       const char **reason, struct text *message)
{
    const char *signal_name = worker->exit_code > 128 ? sigabbrev_np(worker->exit_code - 128) : NULL;
    *reason = worker->oom_killed ? "OutOfMemory" : "Crashed";
    if (worker->oom_killed)
        text_add(message, " ran out of memory; raise spec.resources.limits.memory");
    else if (signal_name)
        text_printf(message, " was killed by SIG%s", signal_name);
    else if (record->outcome == EXIT_UNKNOWN)
        text_printf(message, " exited with status %d", worker->exit_code);
    if (*record->message)
        text_printf(message, record->outcome == EXIT_UNKNOWN ? "; its last output:\n%s" : ": %s",
                    record->message);
    return FAILURE_CRASH;
}

/* Continues `message`, which holds "rank N". */
static enum failure_kind explain(const struct worker_view *worker, const char **reason, struct text *message)
{
    struct exit_record record;
    exit_record_parse(&record, worker && worker->state == WORKER_EXITED ? worker->exit_text : NULL);
    *reason = "Disrupted";
    if (worker && worker->disruption) {
        text_printf(message, " was disrupted: %s", worker->disruption);
        return FAILURE_DISRUPTION;
    }
    if (!worker || worker->leaving || record.outcome == EXIT_STOPPED) {
        text_add(message, " was deleted or told to stop");
        return FAILURE_DISRUPTION;
    }
    if (worker->state != WORKER_EXITED)
        return FAILURE_NONE;
    if (record.outcome != EXIT_INPUT && record.outcome != EXIT_PEER)
        return explain_crash(worker, &record, reason, message);
    text_printf(message, ": %s", record.message);
    *reason = record.outcome == EXIT_PEER             ? "PeerLost"
              : text_equal(record.reason, "Diverged") ? "Diverged"
                                                      : "InvalidData";
    return record.outcome == EXIT_PEER ? FAILURE_PEER : FAILURE_INPUT;
}

void failure_find(const struct run_spec *spec, const struct run_status *status,
                  const struct worker_view *const *ranks, struct failure *first)
{
    *first = (struct failure){ .kind = FAILURE_NONE };
    for (int rank = 0; rank < spec->workers; rank++) {
        const struct worker_view *worker = ranks[rank];
        if ((!worker && !status->launched) || worker_is_done(worker))
            continue;
        struct text message = { 0 };
        const char *reason;
        text_printf(&message, "rank %d", rank);
        enum failure_kind kind = explain(worker, &reason, &message);
        int64_t time_ms = worker ? worker->exited_ms : 0;
        if (kind > first->kind || (kind == first->kind && time_ms < first->time_ms)) {
            first->kind = kind;
            first->time_ms = time_ms;
            TEXT_COPY(first->reason, reason);
            TEXT_COPY(first->message, message.data);
        }
        text_free(&message);
    }
}
