#include "worker/sync/sharded/working_set.h"

#include "worker/sync/sharded/room.h"

ls_status working_set_init(struct working_set *set, const struct job *job, const struct placement *placement,
                           struct ls_error *err)
{
    bool has_dense_rows = false;
    for (const struct examples *split = job->splits; split < job->splits + SPLIT_COUNT; split++)
        has_dense_rows |= split->data.rows && split->data.layout != DATASET_SPARSE;
    *set = (struct working_set){ .placement = placement,
                                 .model = placement_working_model(placement, &job->model) };
    return network_new(&set->model, has_dense_rows && !placement->feature_rows, &set->network, err);
}

void working_set_free(struct working_set *set)
{
    network_free(set->network);
    free(set->values);
    free(set->gradient);
}

ls_status working_set_fit(struct working_set *set, const struct selection *selection, struct ls_error *err)
{
    size_t count = selection->key_count * set->placement->width;
    if (set->placement->feature_rows)
        set->model.features = set->model.layers[0].inputs = selection->examples.data.features;
    set->values = room_for(set->values, &set->values_capacity, count, sizeof(float), err);
    set->gradient = room_for(set->gradient, &set->gradient_capacity, count, sizeof(float), err);
    return set->values && set->gradient ? LS_OK : LS_RETRY;
}

void working_set_load(struct working_set *set, const struct selection *selection, size_t first, size_t count)
{
    memcpy(network_rows(set->network), selection->rows + first, count * sizeof *selection->rows);
    network_load(set->network, &selection->examples, count);
}

double working_set_differentiate(struct working_set *set, const struct selection *selection, float scale,
                                 const struct job *job)
{
    struct gradient gradient = gradient_flat(&set->model, set->gradient);
    size_t most = network_capacity(set->network);
    double loss = 0;
    for (size_t at = 0; at < selection->row_count; at += most) {
        working_set_load(set, selection, at, LS_MIN(most, selection->row_count - at));
        network_forward(set->network, set->values);
        loss += network_loss(set->network, scale);
        network_backward(set->network, set->values, &gradient, at > 0);
        job_tick(job);
    }
    return loss;
}
