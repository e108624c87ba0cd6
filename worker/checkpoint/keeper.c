#include "worker/checkpoint/keeper.h"

#include "worker/checkpoint/resume.h"

ls_status keeper_init(struct keeper *keeper, struct trainer *trainer, const struct identity *identity,
                      struct ls_error *err)
{
    ls_status rc = snapshot_init(&keeper->snapshot, keeper->job, trainer, err);
    keeper->due_ms = clock_monotonic_ms() + keeper->job->spec->checkpoint.every_ms;
    if (rc == LS_OK && keeper->job->rank == 0)
        rc = saver_new(keeper->job, identity, keeper->reporter, &keeper->saver, err);
    return rc;
}

/* An earlier failure to write has been announced, and the next checkpoint may do better. */
static ls_status finish_earlier(struct keeper *k, struct run_result *result, struct ls_error *err)
{
    return k->saver && saver_finish(k->saver, result, err) == LS_PEER ? LS_PEER : LS_OK;
}

void keeper_free(struct keeper *keeper, struct run_result *result)
{
    finish_earlier(keeper, result, &(struct ls_error){ 0 });
    saver_free(keeper->saver);
    keeper->saver = NULL;
}

bool keeper_wants(struct keeper *keeper)
{
    const struct spec_checkpoint *spec = &keeper->job->spec->checkpoint;
    if (!keeper->saver)
        return false;
    return spec->every_ms && clock_monotonic_ms() >= keeper->due_ms && !saver_is_busy(keeper->saver);
}

static struct checkpoint describe(const struct keeper *k, enum save_kind kind, int64_t step)
{
    const struct trainer *trainer = k->snapshot.trainer;
    struct checkpoint checkpoint = {
        .description = checkpoint_describe(k->spec_document, k->job),
        .step = step,
        .model = k->job->model,
        .classes = k->job->classes,
        .ids = (struct ids *)k->job->plan->ids,
        .parameters = (float *)trainer->parameters,
    };
    if (kind == SAVE_FINAL)
        return checkpoint;
    checkpoint.parameters = k->snapshot.parameters;
    checkpoint.arrays = k->snapshot.arrays;
    checkpoint.array_count = k->snapshot.array_count;
    checkpoint.numbers = cJSON_CreateObject();
    resume_mark_data(k->job, checkpoint.numbers);
    if (trainer->ops->save_numbers)
        trainer->ops->save_numbers(trainer, checkpoint.numbers);
    return checkpoint;
}

ls_status keeper_save(struct keeper *keeper, enum save_kind kind, const struct shelf_note *note,
                      struct run_result *result, struct ls_error *err)
{
    double began = clock_monotonic_seconds();
    ls_status rc = finish_earlier(keeper, result, err);
    if (rc == LS_OK && kind != SAVE_FINAL)
        rc = snapshot_take(&keeper->snapshot, err);
    if (rc != LS_OK || !keeper->saver)
        return rc;
    if (kind == SAVE_PERIODIC)
        reporter_scalar(keeper->reporter, "time/checkpoint_pause", result->step,
                        clock_monotonic_seconds() - began);
    struct checkpoint checkpoint = describe(keeper, kind, result->step);
    saver_begin(keeper->saver, &checkpoint, note);
    keeper->due_ms = clock_monotonic_ms() + keeper->job->spec->checkpoint.every_ms;
    return kind == SAVE_PERIODIC ? LS_OK : saver_finish(keeper->saver, result, err);
}
