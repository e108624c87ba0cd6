#include "worker/sync/sharded/placement.h"

#include "worker/sync/strategy.h"

enum { DENSE_WIDTH = 1024, MOST_WEIGHTS_TAKEN_WHOLE = 1 << 20 };

/* It follows all-reduce's choice, and so gives the same results, unless the model is too large to take whole.
 */
static bool has_feature_rows(const struct job *job)
{
    const struct layer *first = &job->model.layers[0];
    return keyed_suits(job) || (job->splits[SPLIT_TRAIN].data.layout == DATASET_SPARSE &&
                                first->inputs * first->outputs > MOST_WEIGHTS_TAKEN_WHOLE);
}

static void add_stretch(struct placement *placement, enum stretch_kind kind, size_t begin, size_t count)
{
    size_t rows = (count + placement->width - 1) / placement->width;
    placement->stretches[kind] = (struct stretch){ placement->rows, rows, begin, count };
    placement->rows += rows;
}

struct placement placement_of(const struct job *job)
{
    const struct model *model = &job->model;
    const struct layer *first = &model->layers[0], *last = &model->layers[model->layer_count - 1];
    bool wide = has_feature_rows(job);
    struct placement placement = { .width = wide ? first->outputs : LS_MIN(model->weight_count, DENSE_WIDTH),
                                   .feature_rows = wide ? first->inputs : 0,
                                   .of_pairs = model->factorization };
    add_stretch(&placement, STRETCH_FEATURES, first->weights, placement.feature_rows * placement.width);
    add_stretch(&placement, STRETCH_WEIGHTS, 0, wide ? first->weights : model->weight_count);
    add_stretch(&placement, STRETCH_BIASES, model->weight_count,
                last->bias + last->outputs - model->weight_count);
    placement.dense_rows = placement.rows - placement.feature_rows;
    return placement;
}

struct slice placement_keys(const struct placement *placement, enum stretch_kind kind, size_t begin,
                            size_t end)
{
    const struct stretch *stretch = &placement->stretches[kind];
    begin = LS_MAX(begin, stretch->begin);
    end = LS_MIN(end, stretch->begin + stretch->count);
    if (begin >= end)
        return (struct slice){ 0, 0 };
    return (struct slice){ stretch->first_key + (begin - stretch->begin) / placement->width,
                           stretch->first_key + (end - 1 - stretch->begin) / placement->width + 1 };
}

struct model placement_working_model(const struct placement *placement, const struct model *model)
{
    struct model working = *model;
    size_t biases = placement->stretches[STRETCH_WEIGHTS].rows * placement->width;
    for (size_t i = 0; i < model->layer_count; i++)
        working.layers[i].bias = biases + (model->layers[i].bias - model->weight_count);
    if (placement->feature_rows)
        working.layers[0].weights = placement->dense_rows * placement->width;
    return working;
}
