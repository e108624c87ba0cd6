#include "worker/checkpoint/keeper.h"

#include <stdlib.h>

#include "run/layout.h"

enum { CALL_BACK_MS = 200 }; /* Well within the shortest timeout for a peer. */

ls_status keeper_init(struct keeper *keeper, const struct steward_setup *setup, struct steward *steward,
                      struct ls_error *err)
{
    const struct job *job = setup->job;
    *keeper = (struct keeper){ .setup = setup,
                               .steward = steward,
                               .due_ms = clock_monotonic_ms() + job->spec->checkpoint.every_ms };
    if (job->rank != 0)
        return LS_OK;
    ls_status rc =
        job->spec->evaluate_offline ? saver_new(setup, steward, NULL, &keeper->snapshots, err) : LS_OK;
    return rc == LS_OK ? saver_new(setup, steward, keeper->snapshots, &keeper->checkpoints, err) : rc;
}

/* A failure to write has been announced, and the next may do better. */
static ls_status finish_lightly(struct saver *saver, struct run_result *result, struct ls_error *err)
{
    return saver && saver_finish(saver, result, err) == LS_PEER ? LS_PEER : LS_OK;
}

void keeper_free(struct keeper *keeper, struct run_result *result)
{
    finish_lightly(keeper->checkpoints, result, &(struct ls_error){ 0 });
    finish_lightly(keeper->snapshots, result, &(struct ls_error){ 0 });
    saver_free(keeper->checkpoints);
    saver_free(keeper->snapshots);
    keeper->checkpoints = keeper->snapshots = NULL;
}

bool keeper_wants(struct keeper *keeper)
{
    return keeper->checkpoints && keeper->setup->job->spec->checkpoint.every_ms &&
           clock_monotonic_ms() >= keeper->due_ms && saver_await(keeper->checkpoints, 0);
}

/* Rank 0 keeps coming back to the others, so that no write is too long for them. One that hangs is a stall,
 * since it raises no ticks. */
static ls_status await_together(const struct job *job, struct saver *saver, struct ls_error *err)
{
    ls_status rc = LS_OK;
    for (double busy = 1; rc == LS_OK && busy > 0;) {
        busy = saver && !saver_await(saver, CALL_BACK_MS);
        rc = collective_sum(job->gang, &busy, 1, err);
    }
    return rc;
}

static ls_status begin(struct keeper *k, struct saver *saver, enum save_kind kind,
                       const struct shelf_note *note, bool *live, struct ls_error *err)
{
    const struct identity *identity = k->setup->identity;
    char *path = (kind == SAVE_SNAPSHOT ? layout_snapshot : layout_checkpoint)(
        identity->run_folder, identity->attempt, note->result.step, k->steward->writes_folders);
    ls_status rc = k->steward->ops->take(k->steward, kind, note->result.step, path, live, err);
    if (rc == LS_OK && saver)
        saver_begin(saver, kind, path, note);
    free(path);
    return rc;
}

ls_status keeper_save(struct keeper *keeper, enum save_kind kind, const struct shelf_note *note,
                      struct run_result *result, struct ls_error *err)
{
    const struct job *job = keeper->setup->job;
    struct saver *saver = kind == SAVE_SNAPSHOT ? keeper->snapshots : keeper->checkpoints;
    double began = clock_monotonic_seconds();
    bool live = false;
    ls_status rc = await_together(job, saver, err);
    if (rc == LS_OK)
        rc = finish_lightly(saver, result, err);
    if (rc == LS_OK)
        rc = begin(keeper, saver, kind, note, &live, err);
    if (rc == LS_OK && (live || note->unscored))
        rc = await_together(job, saver, err);
    if (rc != LS_OK || !saver)
        return rc;
    if (kind == SAVE_FINAL || kind == SAVE_TO_STOP)
        return saver_finish(saver, result, err);
    if (kind == SAVE_PERIODIC)
        keeper->due_ms = clock_monotonic_ms() + job->spec->checkpoint.every_ms;
    reporter_scalar(keeper->setup->reporter,
                    kind == SAVE_PERIODIC ? "time/checkpoint_pause" : "time/snapshot_pause", result->step,
                    clock_monotonic_seconds() - began);
    return live ? finish_lightly(saver, result, err) : LS_OK;
}
