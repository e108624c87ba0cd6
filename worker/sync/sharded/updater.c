#include "worker/sync/sharded/updater.h"

#include <stdlib.h>

#include "worker/sync/rarity.h"
#include "worker/sync/sharded/census.h"
#include "worker/sync/sharded/change.h"

enum { LOOK_AHEAD = 4, LINE_FLOATS = 16, MOST_PREFETCHED_FLOATS = 256 };

ls_status updater_init(struct updater *updater, const struct job *job, const struct placement *placement,
                       const struct optimizer *optimizer, struct ls_error *err)
{
    size_t rows = LS_MIN(job->spec->batch_size, job->splits[SPLIT_TRAIN].data.rows);
    size_t updates_per_step = job->spec->sync.staleness ? LS_MIN((size_t)job->workers, rows) : 1;
    *updater = (struct updater){ .job = job,
                                 .placement = placement,
                                 .optimizer = *optimizer,
                                 .penalty_share = 1 / (float)updates_per_step };
    if (!placement->feature_rows || !rarity_matters(job->spec))
        return LS_OK;
    return census_own_rarities(job, (rows + updates_per_step / 2) / updates_per_step, &updater->rarities,
                               err);
}

void updater_free(struct updater *updater)
{
    free(updater->rarities);
}

static void initialize(void *context, uint32_t key, float *record)
{
    const struct updater *updater = context;
    struct slice row = placement_row(updater->placement, key);
    model_initialize(&updater->job->model, updater->job->spec->seed, row.begin, row.end, record);
}

/* A cache does not know how rare others' keys are. It keeps the common ones, and the owner has the last word.
 */
static float rarity_of_key(const struct updater *updater, uint32_t key)
{
    uint32_t workers = (uint32_t)updater->job->workers;
    bool known = updater->rarities && key < updater->placement->feature_rows &&
                 key % workers == (uint32_t)updater->job->rank;
    if (known)
        return updater->penalty_share * updater->rarities[key / workers];
    return updater->penalty_share < 1 ? updater->penalty_share : 0;
}

static void apply(void *context, int64_t clock, size_t count, const uint32_t *keys, float *const *records,
                  const float *updates)
{
    const struct updater *updater = context;
    size_t width = updater->placement->width;
    struct optimizer optimizer = updater->optimizer;
    size_t prefetched = LS_MIN(width * (1 + optimizer.state_count), MOST_PREFETCHED_FLOATS);
    optimizer_prepare(&optimizer, clock);
    for (size_t i = 0; i < count; i++) {
        const float *coming = i + LOOK_AHEAD < count ? records[i + LOOK_AHEAD] : NULL;
        for (size_t at = 0; coming && at < prefetched; at += LINE_FLOATS)
            __builtin_prefetch(coming + at, 1);
        if (!records[i])
            continue;
        struct slice row = placement_row(updater->placement, keys[i]);
        struct update update = { .begin = row.begin,
                                 .count = row.end - row.begin,
                                 .values = records[i],
                                 .gradient = updates + i * width,
                                 .rarity = rarity_of_key(updater, keys[i]) };
        for (size_t state = 0; state < optimizer.state_count; state++)
            update.states[state] = records[i] + (1 + state) * width;
        optimizer_apply(&optimizer, &update);
    }
}

static void difference(void *context, const float *record, const float *base, float *change)
{
    const struct updater *updater = context;
    change_between(record, base, updater->placement->width, (float)updater->optimizer.settings->epsilon,
                   change);
}

static void merge(void *context, float *record, const float *change)
{
    const struct updater *updater = context;
    change_merge(record, change, updater->placement->width, (float)updater->optimizer.settings->epsilon);
}

/* Averages that fade do not add up, and neither do bounds. Only the owner knows a feature's penalties. */
static bool changes_add_up(const struct run_spec *spec)
{
    return text_equal(spec->optimizer.type, "adagrad") && !rarity_matters(spec) && !spec->model.non_negative;
}

struct server_table updater_table(struct updater *updater)
{
    bool merges = changes_add_up(updater->job->spec);
    return (struct server_table){ .rows = updater->placement->rows,
                                  .width = updater->placement->width,
                                  .state_count = updater->optimizer.state_count,
                                  .context = updater,
                                  .initialize =
                                      model_starts_at_zero(&updater->job->model) ? NULL : initialize,
                                  .apply = apply,
                                  .difference = merges ? difference : NULL,
                                  .merge = merges ? merge : NULL };
}
