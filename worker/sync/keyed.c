/* Synchronous training of a model whose first layer is far wider than a batch. Every rank works out the same
 * list of the batch's features, so only their rows of the gradient are summed, with no keys on the wire
 * unless the rows are streamed. A node has one copy of the parameters and the optimizer's state, and its
 * ranks divide the update. */
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "base/memory.h"
#include "worker/sync/rarity.h"
#include "worker/sync/strategy.h"

enum { FEWEST_WEIGHTS = 1 << 16, ROWS_AT_A_TIME = 256, LOOK_AHEAD = 8 };
enum { EXCHANGED_KEYS = 1 << 18, SLICE_KEYS = 16 };

struct keyed {
    struct strategy base;
    const struct job *job;
    const struct optimizer *optimizer;
    const struct dataset *data;
    struct collective_node node;
    bool shared; /* Some node has several ranks. */
    float *parameters, *states[OPTIMIZER_MOST_STATES];

    /* The later layers' weights, the biases, the tallies, and then a row for each key. */
    struct collective_buffer *gradient;
    size_t biases_at, tallies_at, rows_at;

    uint32_t *keys, *slots; /* The batch's features, and each one's place among them. */
    size_t key_count, most_keys;
    struct rarity rarity;
    struct collective_buffer *exchange; /* For telling each other the features of streamed rows. */
};

static size_t batch_rows(const struct job *job)
{
    return LS_MIN(job->spec->batch_size, job->splits[SPLIT_TRAIN].data.rows);
}

bool keyed_suits(const struct job *job)
{
    const struct dataset *data = &job->splits[SPLIT_TRAIN].data;
    if (job->model.factorization)
        return true;
    if (data->layout != DATASET_SPARSE || job->model.features * job->model.layers[0].outputs < FEWEST_WEIGHTS)
        return false;
    double entries = (double)job_entries(job) / (double)data->rows * (double)batch_rows(job);
    return 2 * entries < (double)job->model.features;
}

static void keyed_close(struct strategy *strategy)
{
    struct keyed *k = (struct keyed *)strategy;
    free(k->keys);
    free(k->slots);
    rarity_free(&k->rarity);
    free(k);
}

static ls_status allocate_keys(struct keyed *k, struct ls_error *err)
{
    const struct job *job = k->job;
    k->slots = memory_large(job->model.features, sizeof *k->slots, "a batch's features", err);
    if (!k->slots)
        return LS_RETRY;
    ls_status rc = rarity_measure(job, batch_rows(job), &k->rarity, err);
    if (rc == LS_OK && job->streamed[SPLIT_TRAIN])
        rc = collective_allocate(job->gang, EXCHANGED_KEYS, BUFFER_PER_RANK, &k->exchange, err);
    if (rc != LS_OK)
        return rc;
    k->most_keys = LS_MIN(k->rarity.longest_row * batch_rows(job), job->model.features);
    k->keys = memory_large(k->most_keys, sizeof *k->keys, "a batch's features", err);
    if (!k->keys)
        return LS_RETRY;
    k->biases_at = job->model.layers[0].weights;
    k->tallies_at = k->biases_at + job->model.parameter_count - job->model.weight_count;
    k->rows_at = k->tallies_at + TALLY_COUNT;
    return collective_allocate(job->gang, k->rows_at + k->most_keys * job->model.layers[0].outputs,
                               BUFFER_PER_RANK, &k->gradient, err);
}

/* This rank's part of work that its node does once. */
static struct slice node_share(const struct keyed *k, size_t count)
{
    return collective_slice(count, k->node.rank, k->node.size);
}

static ls_status allocate_parameters(struct keyed *k, struct ls_error *err)
{
    const struct job *job = k->job;
    size_t count = job->model.parameter_count;
    void *memory = NULL;
    ls_status rc =
        collective_share(job->gang, (1 + k->optimizer->state_count) * count * sizeof(float), &memory, err);
    if (rc != LS_OK)
        return rc;
    k->base.parameters = k->parameters = memory;
    for (size_t i = 0; i < k->optimizer->state_count; i++)
        k->states[i] = k->parameters + (i + 1) * count;
    job_initialize(job, k->parameters, node_share(k, count).begin, node_share(k, count).end);
    double followers = k->node.rank > 0;
    rc = collective_sum(job->gang, &followers, 1, err);
    k->shared = followers > 0;
    return rc;
}

static ls_status keyed_open(const struct job *job, const struct optimizer *optimizer, struct strategy **out,
                            struct ls_error *err)
{
    struct keyed *k = memory_new(1, sizeof *k);
    *k = (struct keyed){
        .base.ops = &strategy_keyed,
        .job = job,
        .optimizer = optimizer,
        .data = &job->splits[SPLIT_TRAIN].data,
        .node = collective_node(job->gang),
    };
    ls_status rc = allocate_keys(k, err);
    if (rc == LS_OK)
        rc = allocate_parameters(k, err);
    if (rc != LS_OK) {
        keyed_close(&k->base);
        return rc;
    }
    for (size_t i = 0; i < job->model.layer_count; i++) {
        const struct layer *layer = &job->model.layers[i];
        k->base.gradient.weights[i] = k->gradient->values + (i ? layer->weights : k->rows_at);
        k->base.gradient.bias[i] =
            k->gradient->values + k->biases_at + (layer->bias - job->model.weight_count);
    }
    k->base.gradient.slots = k->slots;
    *out = &k->base;
    return LS_OK;
}

/* A slot counts only if the key there points back at it, so the slots never need clearing. */
static bool has_key(const struct keyed *k, uint32_t key)
{
    return k->slots[key] < k->key_count && k->keys[k->slots[key]] == key;
}

static void add_key(struct keyed *k, uint32_t key)
{
    k->slots[key] = (uint32_t)k->key_count;
    k->keys[k->key_count++] = key;
}

static void add_keys(struct keyed *k, const size_t *rows, size_t count)
{
    const uint64_t *starts = k->data->row_starts;
    const uint32_t *columns = k->data->columns;
    for (size_t i = 0; i < count; i++)
        __builtin_prefetch(columns + starts[rows[i]]);
    for (size_t i = 0; i < count; i++) {
        size_t next = rows[LS_MIN(i + 1, count - 1)];
        for (uint64_t at = starts[next]; at < starts[next + 1]; at++)
            __builtin_prefetch(k->slots + columns[at]);
        for (uint64_t at = starts[rows[i]]; at < starts[rows[i] + 1]; at++)
            if (!has_key(k, columns[at]))
                add_key(k, columns[at]);
    }
}

static ls_status add_received_keys(struct keyed *k, const float *received, size_t count, struct ls_error *err)
{
    for (size_t i = 0; i < count; i++) {
        uint32_t key, coming;
        memcpy(&key, received + i, sizeof key);
        memcpy(&coming, received + LS_MIN(i + LOOK_AHEAD, count - 1), sizeof coming);
        __builtin_prefetch(k->slots + coming);
        if (has_key(k, key))
            continue;
        if (k->key_count == k->most_keys)
            return ls_fail(err, LS_INVALID,
                           "spec.data.train has changed since the run began: a row has grown");
        add_key(k, key);
    }
    return LS_OK;
}

/* A rank sees only its own streamed rows, so all gather their columns, as bits in a buffer of floats. */
static ls_status exchange_keys(struct keyed *k, const struct dataset *share, struct ls_error *err)
{
    const struct job *job = k->job;
    size_t workers = (size_t)job->workers, rank = (size_t)job->rank, most = 0;
    double left[RUN_MOST_WORKERS];
    memset(left, 0, workers * sizeof *left);
    left[rank] = share->rows ? (double)dataset_entries(share) : 0;
    ls_status rc = collective_sum(job->gang, left, workers, err);
    for (size_t i = 0; i < workers; i++)
        most = LS_MAX(most, (size_t)left[i]);
    size_t width = LS_MIN(most + SLICE_KEYS - 1, EXCHANGED_KEYS / workers) / SLICE_KEYS * SLICE_KEYS;
    for (size_t done = 0; done < most && rc == LS_OK; done += width) {
        if (left[rank] > 0)
            memcpy(k->exchange->values + rank * width, share->columns + done,
                   LS_MIN((size_t)left[rank], width) * sizeof *share->columns);
        rc = collective_all_gather(job->gang, k->exchange, workers * width, err);
        for (size_t i = 0; i < workers && rc == LS_OK; i++) {
            size_t count = LS_MIN((size_t)left[i], width);
            rc = add_received_keys(k, k->exchange->values + i * width, count, err);
            left[i] -= (double)count;
        }
    }
    return rc;
}

static size_t gradient_count(const struct keyed *k)
{
    return k->rows_at + k->key_count * k->job->model.layers[0].outputs;
}

static ls_status keyed_begin(struct strategy *strategy, const struct batch *batch, struct ls_error *err)
{
    struct keyed *k = (struct keyed *)strategy;
    k->key_count = 0;
    ls_status rc = batch->share ? exchange_keys(k, batch->share, err) : LS_OK;
    for (size_t at = 0; !batch->share && at < batch->rows; at += ROWS_AT_A_TIME) {
        size_t rows[ROWS_AT_A_TIME], count = LS_MIN(ROWS_AT_A_TIME, batch->rows - at);
        order_fill(&batch->order, batch->first + at, count, rows);
        add_keys(k, rows, count);
    }
    size_t from = batch_is_idle(batch) ? 0 : k->rows_at;
    memset(k->gradient->values + from, 0, (gradient_count(k) - from) * sizeof(float));
    return rc;
}

static void update_dense(const struct keyed *k, size_t begin, size_t count, const float *sums)
{
    struct slice own = node_share(k, count);
    struct update update =
        update_within(k->parameters, k->states, begin + own.begin, own.end - own.begin, sums + own.begin);
    optimizer_apply(k->optimizer, &update);
}

static void update_keys(const struct keyed *k)
{
    const struct layer *layer = &k->job->model.layers[0];
    struct slice own = node_share(k, k->key_count);
    for (size_t slot = own.begin; slot < own.end; slot++) {
        size_t key = k->keys[slot], coming = k->keys[LS_MIN(slot + LOOK_AHEAD, own.end - 1)];
        __builtin_prefetch(k->parameters + layer->weights + coming * layer->outputs, 1);
        for (size_t i = 0; i < k->optimizer->state_count; i++)
            __builtin_prefetch(k->states[i] + layer->weights + coming * layer->outputs, 1);
        if (k->rarity.of_feature)
            __builtin_prefetch(k->rarity.of_feature + coming);
        struct update update =
            update_within(k->parameters, k->states, layer->weights + key * layer->outputs, layer->outputs,
                          k->gradient->values + k->rows_at + slot * layer->outputs);
        update.rarity = rarity_of(&k->rarity, key);
        optimizer_apply(k->optimizer, &update);
    }
}

static ls_status keyed_finish(struct strategy *strategy, float tallies[TALLY_COUNT], struct ls_error *err)
{
    struct keyed *k = (struct keyed *)strategy;
    float *sums = k->gradient->values;
    memcpy(sums + k->tallies_at, tallies, TALLY_COUNT * sizeof *tallies);
    ls_status rc = collective_all_reduce(k->job->gang, k->gradient, gradient_count(k), err);
    if (rc != LS_OK)
        return rc;
    memcpy(tallies, sums + k->tallies_at, TALLY_COUNT * sizeof *tallies);
    double started = clock_monotonic_seconds();
    update_dense(k, 0, k->biases_at, sums);
    update_dense(k, k->job->model.weight_count, k->tallies_at - k->biases_at, sums + k->biases_at);
    update_keys(k);
    strategy->update_seconds = clock_monotonic_seconds() - started;
    return k->shared ? collective_barrier(k->job->gang, err) : LS_OK;
}

static void keyed_list_state(struct strategy *strategy, struct trainer_state *state)
{
    struct keyed *k = (struct keyed *)strategy;
    state_add(state, "", 0, k->job->model.parameter_count, false, k->parameters);
    for (size_t i = 0; i < k->optimizer->state_count; i++)
        state_add(state, k->optimizer->state_names[i], 0, k->job->model.parameter_count, false, k->states[i]);
}

const struct strategy_ops strategy_keyed = {
    .list_state = keyed_list_state,
    .open = keyed_open,
    .begin = keyed_begin,
    .finish = keyed_finish,
    .close = keyed_close,
};
