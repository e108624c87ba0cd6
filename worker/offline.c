#include "worker/offline.h"

#include <stdlib.h>

#include "base/log.h"
#include "run/layout.h"
#include "worker/scoring.h"

/* What comes next, as numbers that can be summed. All but the last two are rank 0's. */
enum {
    NEXT_ATTEMPT,
    NEXT_STEP,
    NEXT_IS_FINAL,
    NEXT_HAS_OBJECTIVE,
    NEXT_STOPS,
    NEXT_STOPPING_RANKS,
    NEXT_COUNT
};

struct offline {
    const struct steward_setup *setup;
    struct steward *steward;
    struct stop_control *stop;
    struct exit_record *record;

    /* On rank 0: */
    struct shelf snapshots;
    size_t passed;
    int64_t scored_step;
    struct shelf_note note, final_note; /* The first is of the file in hand. */
};

static bool is_sound(struct offline *o, const struct shelf_entry *entry, ls_status *rc, struct ls_error *err)
{
    *rc = shelf_check(entry->path, o->setup->job->ticks, err);
    if (*rc == LS_OK && !shelf_read_note(entry->path, &o->note))
        *rc = ls_fail(err, LS_INVALID, "%s: the note of its time is missing or damaged", entry->path);
    if (*rc == LS_OK)
        return true;
    if (*rc == LS_INVALID) {
        reporter_warn(o->setup->reporter, "SnapshotDamaged", "%s; the curves lack its step", err->text);
        reporter_flush(o->setup->reporter); /* No later attempt can tell that it was there. */
        shelf_remove(entry->path);
        *rc = LS_OK;
    }
    return false;
}

static ls_status choose(struct offline *o, double next[NEXT_COUNT], struct ls_error *err)
{
    struct shelf_entry entry = { 0 };
    bool found = false;
    ls_status rc = LS_OK;
    while (!found && rc == LS_OK && o->passed < o->snapshots.count) {
        entry = o->snapshots.entries[o->passed++];
        /* A left-over pod may have added a second one of some step. */
        found = entry.step > o->scored_step && entry.step < o->final_note.result.step &&
                is_sound(o, &entry, &rc, err);
    }
    if (!found) {
        layout_parse_checkpoint(o->record->result.checkpoint, &entry.attempt, &entry.step);
        o->note = o->final_note;
    }
    next[NEXT_ATTEMPT] = entry.attempt;
    next[NEXT_STEP] = (double)entry.step;
    next[NEXT_IS_FINAL] = !found;
    next[NEXT_HAS_OBJECTIVE] = result_metric(&o->note.result, "train/objective") != NULL;
    return rc;
}

/* If it cannot be written, the worst that follows is that a later attempt knows less. */
static void rewrite_final_note(const struct offline *o)
{
    struct ls_error err;
    if (shelf_write_note(o->record->result.checkpoint, &o->final_note, &err) != LS_OK)
        log_warning("%s", err.text);
}

/* The points are with the agent before the snapshot goes. If the attempt dies in between, the next reports
 * them again, and the curves keep only those. */
static void record_scores(struct offline *o, const char *path, const struct run_result *figures, bool final)
{
    struct run_result *result = &o->record->result, known = o->note.result;
    o->scored_step = o->note.result.step;
    for (const struct run_metric *m = figures->metrics; m < figures->metrics + figures->metric_count; m++) {
        reporter_scalar_at(o->setup->reporter, m->name, o->scored_step, o->note.wall_ms, m->value);
        result_set_metric(result, m->name, m->value);
        result_set_metric(&known, m->name, m->value);
    }
    reporter_flush(o->setup->reporter);
    if (result->seconds_to_goal == 0 && scoring_meets_goal(&o->setup->job->spec->goal, &known)) {
        result->seconds_to_goal = o->final_note.result.seconds_to_goal = o->note.elapsed_seconds;
        rewrite_final_note(o);
    }
    if (!final) {
        shelf_remove(path);
        return;
    }
    shelf_clear_snapshots(o->setup->identity->run_folder);
    o->final_note.result = *result;
    o->final_note.unscored = false;
    rewrite_final_note(o);
}

static ls_status score(struct offline *o, const double next[NEXT_COUNT], struct ls_error *err)
{
    bool final = next[NEXT_IS_FINAL] > 0;
    char *path =
        (final ? layout_checkpoint : layout_snapshot)(o->setup->identity->run_folder, (int)next[NEXT_ATTEMPT],
                                                      (int64_t)next[NEXT_STEP], o->steward->writes_folders);
    struct run_result figures = { 0 };
    ls_status rc = o->steward->ops->load(o->steward, path, err);
    if (rc == LS_OK &&
        next[NEXT_HAS_OBJECTIVE] == 0) /* A full-batch trainer has reported it at every step. */
        rc = scoring_add_training_rows(o->steward, &figures, err);
    if (rc == LS_OK)
        rc = scoring_add_held_out(o->steward, &figures, err);
    if (rc == LS_OK && o->setup->job->rank == 0) {
        scoring_log((int64_t)next[NEXT_STEP], o->steward->trainer->total_steps, &figures);
        record_scores(o, path, &figures, final);
    }
    if (rc == LS_OK && final)
        o->record->outcome = EXIT_DONE;
    job_tick(o->setup->job);
    free(path);
    return rc;
}

static ls_status go_on(struct offline *o, struct ls_error *err)
{
    const struct job *job = o->setup->job;
    double next[NEXT_COUNT] = { 0 };
    ls_status rc = job->rank == 0 ? choose(o, next, err) : LS_OK;
    bool stopping = atomic_load(&o->stop->requested);
    next[NEXT_STOPS] = stopping;
    next[NEXT_STOPPING_RANKS] = stopping ? job->rank : 0;
    if (rc == LS_OK)
        rc = collective_sum(job->gang, next, NEXT_COUNT, err);
    if (rc != LS_OK || next[NEXT_STOPS] == 0)
        return rc == LS_OK ? score(o, next, err) : rc;
    o->record->outcome = EXIT_STOPPED;
    o->record->blamed_rank = stopping ? job->rank : (int)(next[NEXT_STOPPING_RANKS] / next[NEXT_STOPS]);
    return LS_OK;
}

ls_status offline_score(const struct steward_setup *setup, struct steward *steward, struct stop_control *stop,
                        struct exit_record *record, struct ls_error *err)
{
    struct offline o = { .setup = setup, .steward = steward, .stop = stop, .record = record };
    ls_status rc = LS_OK;
    record->outcome = EXIT_UNKNOWN;
    if (setup->job->rank == 0 && !shelf_read_note(record->result.checkpoint, &o.final_note))
        return ls_fail(err, LS_IO, "the note beside %s cannot be read", record->result.checkpoint);
    if (setup->job->rank == 0)
        rc = shelf_list_snapshots(&o.snapshots, setup->identity->run_folder, setup->identity->attempt, err);
    while (rc == LS_OK && record->outcome == EXIT_UNKNOWN)
        rc = go_on(&o, err);
    shelf_free(&o.snapshots);
    return rc;
}
