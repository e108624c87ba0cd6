#include "worker/sync/replica.h"

#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "worker/sync/rarity.h"
#include "worker/sync/strategy.h"

enum { ROWS_AT_A_TIME = 256, LOOK_AHEAD = 8 };

/* A place counts only if the key there points back at it, so emptying the set is setting its count to 0. */
struct key_set {
    uint32_t *keys, *places;
    size_t count;
};

struct private_replica {
    struct replica base;
    const struct job *job;
    const struct optimizer *optimizer;
    float *states[OPTIMIZER_MOST_STATES];
    float *gradient; /* If keyed: the later layers' weights, the biases, and then a row for each named key. */

    struct key_set named, touched; /* By the present share, and since the caller last asked. */
    struct rarity rarity;

    struct collective_buffer *carrier;         /* Takes a state to the other ranks, or brings it. */
    struct slice own;                          /* Of the parameters. */
    float *mean_states[OPTIMIZER_MOST_STATES]; /* For `own`. */
};

static void key_set_add(struct key_set *set, uint32_t key)
{
    if (set->places[key] < set->count && set->keys[set->places[key]] == key)
        return;
    set->places[key] = (uint32_t)set->count;
    set->keys[set->count++] = key;
}

static ls_status key_set_init(struct key_set *set, size_t features, struct ls_error *err)
{
    set->keys = memory_large(2 * features, sizeof *set->keys, "the features in use", err);
    if (!set->keys)
        return LS_RETRY;
    set->places = set->keys + features;
    return LS_OK;
}

void replica_close(struct replica *replica)
{
    struct private_replica *r = (struct private_replica *)replica;
    if (!r)
        return;
    for (size_t i = 0; i < OPTIMIZER_MOST_STATES; i++) {
        free(r->states[i]);
        free(r->mean_states[i]);
    }
    rarity_free(&r->rarity);
    free(r->named.keys);
    free(r->touched.keys);
    free(r->gradient);
    free(replica->parameters);
    free(r);
}

static ls_status allocate_floats(size_t count, float **out, struct ls_error *err)
{
    *out = memory_large(count, sizeof **out, "this worker's copy of the model", err);
    return *out ? LS_OK : LS_RETRY;
}

static ls_status allocate_states(struct private_replica *r, struct ls_error *err)
{
    size_t count = r->job->model.parameter_count;
    if (!r->optimizer->state_count)
        return LS_OK;
    ls_status rc = collective_allocate(r->job->gang, count, BUFFER_PER_RANK, &r->carrier, err);
    for (size_t i = 0; i < r->optimizer->state_count && rc == LS_OK; i++) {
        rc = allocate_floats(count, &r->states[i], err);
        if (rc == LS_OK)
            rc = allocate_floats(r->own.end - r->own.begin, &r->mean_states[i], err);
    }
    return rc;
}

static size_t keyed_rows_at(const struct model *model)
{
    return model->layers[0].weights + model->parameter_count - model->weight_count;
}

/* There is room for every feature's row, but only the pages that a share fills are ever used. */
static ls_status lay_out_keyed(struct private_replica *r, struct ls_error *err)
{
    const struct job *job = r->job;
    const struct model *model = &job->model;
    size_t rows = LS_MIN(job->spec->batch_size, job->splits[SPLIT_TRAIN].data.rows);
    ls_status rc = rarity_measure(job, LS_MAX(rows / (size_t)job->workers, 1), &r->rarity, err);
    if (rc == LS_OK)
        rc = key_set_init(&r->named, model->features, err);
    if (rc == LS_OK)
        rc = key_set_init(&r->touched, model->features, err);
    for (size_t i = 0; i < model->layer_count; i++) {
        const struct layer *layer = &model->layers[i];
        r->base.gradient.weights[i] = r->gradient + (i ? layer->weights : keyed_rows_at(model));
        r->base.gradient.bias[i] = r->gradient + model->layers[0].weights + layer->bias - model->weight_count;
    }
    r->base.gradient.slots = r->named.places;
    return rc;
}

ls_status replica_open(const struct job *job, const struct optimizer *optimizer, struct replica **out,
                       struct ls_error *err)
{
    size_t count = job->model.parameter_count;
    struct private_replica *r = memory_new(1, sizeof *r);
    *r = (struct private_replica){ .base.keyed = keyed_suits(job),
                                   .job = job,
                                   .optimizer = optimizer,
                                   .own = collective_slice(count, job->rank, job->workers) };
    ls_status rc = allocate_floats(count, &r->base.parameters, err);
    if (rc == LS_OK)
        rc = allocate_floats(count, &r->gradient, err);
    if (rc == LS_OK)
        rc = allocate_states(r, err);
    if (rc == LS_OK && r->base.keyed)
        rc = lay_out_keyed(r, err);
    if (rc != LS_OK) {
        replica_close(&r->base);
        return rc;
    }
    if (!r->base.keyed)
        r->base.gradient = gradient_flat(&job->model, r->gradient);
    job_initialize(job, r->base.parameters, 0, count);
    *out = &r->base;
    return LS_OK;
}

static void name_columns(struct private_replica *r, const uint32_t *columns, uint64_t begin, uint64_t end)
{
    for (uint64_t at = begin; at < end; at++)
        __builtin_prefetch(r->named.places + columns[at]);
    for (uint64_t at = begin; at < end; at++)
        key_set_add(&r->named, columns[at]);
}

static void name_keys(struct private_replica *r, const struct batch *batch)
{
    const struct dataset *data = batch->share ? batch->share : &r->job->splits[SPLIT_TRAIN].data;
    r->named.count = 0;
    for (size_t at = batch->own.begin; at < batch->own.end; at += ROWS_AT_A_TIME) {
        size_t rows[ROWS_AT_A_TIME], count = LS_MIN(ROWS_AT_A_TIME, batch->own.end - at);
        if (!batch->share)
            order_fill(&batch->order, batch->first + at, count, rows);
        for (size_t i = 0; i < count; i++) {
            size_t row = batch->share ? at + i : rows[i];
            name_columns(r, data->columns, data->row_starts[row], data->row_starts[row + 1]);
        }
    }
    for (size_t i = 0; i < r->named.count; i++)
        key_set_add(&r->touched, r->named.keys[i]);
}

ls_status replica_begin(struct replica *replica, const struct batch *batch, struct ls_error *err)
{
    struct private_replica *r = (struct private_replica *)replica;
    const struct model *model = &r->job->model;
    size_t overwritten = replica->keyed ? keyed_rows_at(model) : model->parameter_count;
    (void)err;
    if (batch_is_idle(batch))
        memset(r->gradient, 0, overwritten * sizeof(float));
    if (replica->keyed) {
        name_keys(r, batch);
        memset(r->gradient + overwritten, 0, r->named.count * model->layers[0].outputs * sizeof(float));
    }
    return LS_OK;
}

static void apply(const struct private_replica *r, size_t begin, size_t count, const float *gradient,
                  float rarity)
{
    struct update update = update_within(r->base.parameters, r->states, begin, count, gradient);
    update.rarity = rarity;
    optimizer_apply(r->optimizer, &update);
}

void replica_step(struct replica *replica)
{
    const struct private_replica *r = (struct private_replica *)replica;
    const struct model *model = &r->job->model;
    if (!replica->keyed) {
        apply(r, 0, model->parameter_count, r->gradient, 0);
        return;
    }
    size_t first = model->layers[0].weights, width = model->layers[0].outputs;
    apply(r, 0, first, r->gradient, 0);
    apply(r, model->weight_count, model->parameter_count - model->weight_count, r->gradient + first, 0);
    for (size_t slot = 0; slot < r->named.count; slot++) {
        size_t key = r->named.keys[slot];
        size_t coming = r->named.keys[LS_MIN(slot + LOOK_AHEAD, r->named.count - 1)];
        for (size_t i = 0; i < r->optimizer->state_count; i++)
            __builtin_prefetch(r->states[i] + first + coming * width, 1);
        apply(r, first + key * width, width, replica->gradient.weights[0] + slot * width,
              rarity_of(&r->rarity, key));
    }
}

void replica_add_gradient(const struct replica *replica, float *sums)
{
    const struct private_replica *r = (const struct private_replica *)replica;
    const struct model *model = &r->job->model;
    const struct kernels *kernels = kernels_best();
    if (!replica->keyed) {
        kernels->add_scaled(sums, 1, r->gradient, model->parameter_count);
        return;
    }
    size_t first = model->layers[0].weights, width = model->layers[0].outputs;
    kernels->add_scaled(sums, 1, r->gradient, first);
    kernels->add_scaled(sums + model->weight_count, 1, r->gradient + first,
                        model->parameter_count - model->weight_count);
    for (size_t slot = 0; slot < r->named.count; slot++)
        kernels->add_scaled(sums + first + r->named.keys[slot] * width, 1,
                            replica->gradient.weights[0] + slot * width, width);
}

const uint32_t *replica_take_touched(struct replica *replica, size_t *count)
{
    struct private_replica *r = (struct private_replica *)replica;
    *count = r->touched.count;
    r->touched.count = 0;
    return r->touched.keys;
}

struct averaging {
    const struct private_replica *replica;
    float *means;
};

static void take_means(void *context, size_t begin, size_t count, const float *sums)
{
    const struct averaging *a = context;
    for (size_t i = 0; i < count; i++)
        a->means[begin - a->replica->own.begin + i] = sums[i] / (float)a->replica->job->workers;
}

ls_status replica_gather_state(struct replica *replica, struct ls_error *err)
{
    struct private_replica *r = (struct private_replica *)replica;
    size_t count = r->job->model.parameter_count;
    ls_status rc = LS_OK;
    for (size_t i = 0; i < r->optimizer->state_count && rc == LS_OK; i++) {
        struct averaging averaging = { r, r->mean_states[i] };
        memcpy(r->carrier->values, r->states[i], count * sizeof(float));
        rc = collective_reduce_scatter(r->job->gang, r->carrier, count, take_means, &averaging, err);
        if (rc == LS_OK)
            rc = collective_barrier(r->job->gang, err);
        job_tick(r->job);
    }
    return rc;
}

void replica_list_state(struct replica *replica, bool own, struct trainer_state *state)
{
    struct private_replica *r = (struct private_replica *)replica;
    if (own)
        state->own_arrays[state->own_count++] = replica->parameters;
    for (size_t i = 0; i < r->optimizer->state_count; i++) {
        state_add(state, r->optimizer->state_names[i], 0, r->job->model.parameter_count, true,
                  r->mean_states[i]);
        if (own)
            state->own_arrays[state->own_count++] = r->states[i];
    }
}

ls_status replica_restore(struct replica *replica, const float *model, struct ls_error *err)
{
    struct private_replica *r = (struct private_replica *)replica;
    size_t count = r->job->model.parameter_count;
    ls_status rc = LS_OK;
    memmove(replica->parameters, model, count * sizeof *model);
    for (size_t i = 0; i < r->optimizer->state_count && rc == LS_OK; i++) {
        memcpy(r->carrier->values + r->own.begin, r->mean_states[i],
               (r->own.end - r->own.begin) * sizeof(float));
        rc = collective_all_gather(r->job->gang, r->carrier, count, err);
        memcpy(r->states[i], r->carrier->values, count * sizeof(float));
        job_tick(r->job);
    }
    return rc;
}
