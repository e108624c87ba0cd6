/* Stochastic training. A step's batch is the next rows of the epoch's order, split evenly over the ranks, so
 * the worker count changes who computes a row and nothing else. */
#include <stdlib.h>

#include "base/memory.h"
#include "worker/sync/strategy.h"
#include "worker/train/trainer.h"

struct minibatch {
    struct trainer base;
    const struct job *job;
    struct optimizer optimizer;
    struct strategy *strategy;
    struct stream *stream; /* For streamed rows, from the first step on. */
};

static void minibatch_close(struct trainer *trainer)
{
    struct minibatch *m = (struct minibatch *)trainer;
    stream_close(m->stream);
    if (m->strategy)
        m->strategy->ops->close(m->strategy);
    free(m);
}

static ls_status minibatch_open(const struct job *job, struct trainer **out, struct ls_error *err)
{
    const struct run_spec *spec = job->spec;
    struct minibatch *m = memory_new(1, sizeof *m);
    m->job = job;
    m->base.ops = &trainer_minibatch;
    m->base.steps_per_epoch =
        (int64_t)((job->splits[SPLIT_TRAIN].data.rows + spec->batch_size - 1) / spec->batch_size);
    m->base.total_steps = trainer_total_steps(spec, m->base.steps_per_epoch);
    ls_status rc = optimizer_init(&m->optimizer, spec, m->base.steps_per_epoch, m->base.total_steps, err);
    if (rc == LS_OK)
        rc = (keyed_suits(job) ? &strategy_keyed : &strategy_allreduce)
                 ->open(job, &m->optimizer, &m->strategy, err);
    if (rc != LS_OK) {
        minibatch_close(&m->base);
        return rc;
    }
    m->base.parameters = m->strategy->parameters;
    *out = &m->base;
    return LS_OK;
}

/* How many rows the steps before this one take, over all epochs. */
static uint64_t place_of_step(const struct minibatch *m, int64_t step)
{
    return (uint64_t)(step / m->base.steps_per_epoch) * m->job->splits[SPLIT_TRAIN].data.rows +
           (uint64_t)(step % m->base.steps_per_epoch) * m->job->spec->batch_size;
}

static ls_status draw_share(struct minibatch *m, struct batch *batch, struct ls_error *err)
{
    const struct job *job = m->job;
    ls_status rc = LS_OK;
    if (!m->stream) {
        struct stream_request request = {
            .feed = job->streamed[SPLIT_TRAIN],
            .end = job->splits[SPLIT_TRAIN].data.rows,
            .order = job->stream_order,
            .seed = job->spec->seed,
            .rank = job->rank,
            .ranks = job->workers,
            .first = place_of_step(m, batch->step),
            .last = place_of_step(m, LS_MAX(m->base.total_steps, batch->step + 1)),
            .threads = job->threads,
            .ticks = job->ticks,
        };
        rc = stream_open(&request, &m->stream, err);
    }
    if (rc == LS_OK)
        rc = stream_next(m->stream, batch->rows, &batch->share, err);
    return rc == LS_OK ? rc : ls_wrap(err, rc, "spec.data.train");
}

static void load_rows(const struct job *job, const struct batch *batch, size_t at, size_t count)
{
    if (batch->share) {
        struct examples examples = { .data = *batch->share, .targets = batch->share->labels };
        network_load_range(job->network, &examples, at, count);
    } else {
        order_fill(&batch->order, batch->first + at, count, network_rows(job->network));
        network_load(job->network, &job->splits[SPLIT_TRAIN], count);
    }
}

/* Sets the gradient from this rank's share of the batch, and returns that share's summed loss. */
static double compute_gradient(struct minibatch *m, const struct batch *batch, struct slice share,
                               struct step_outcome *outcome)
{
    const struct job *job = m->job;
    struct network *network = job->network;
    struct strategy *strategy = m->strategy;
    double loss = 0;
    for (size_t at = share.begin; at < share.end; at += network_capacity(network)) {
        size_t count = LS_MIN(network_capacity(network), share.end - at);
        load_rows(job, batch, at, count);
        step_lap(outcome, PART_DATA);
        network_forward(network, strategy->parameters);
        loss += network_loss(network, 1 / (float)batch->rows);
        for (size_t layer = job->model.layer_count; layer-- > 0;) {
            network_backward_layer(network, layer, strategy->parameters, &strategy->gradient,
                                   at > share.begin);
            if (at + count == share.end && strategy->ops->layer_done)
                strategy->ops->layer_done(strategy, layer);
        }
        step_lap(outcome, PART_COMPUTE);
        job_tick(job);
    }
    return loss;
}

static ls_status minibatch_step(struct trainer *trainer, int64_t step, struct step_outcome *outcome,
                                struct ls_error *err)
{
    struct minibatch *m = (struct minibatch *)trainer;
    const struct run_spec *spec = m->job->spec;
    size_t rows = m->job->splits[SPLIT_TRAIN].data.rows;
    size_t first = (size_t)(step % trainer->steps_per_epoch) * spec->batch_size;
    struct batch batch = {
        .step = step,
        .order = order_of_epoch(rows, spec->data.shuffle, spec->seed, step / trainer->steps_per_epoch),
        .first = first,
        .rows = LS_MIN(spec->batch_size, rows - first),
    };
    ls_status rc = m->job->streamed[SPLIT_TRAIN] ? draw_share(m, &batch, err) : LS_OK;
    if (rc != LS_OK)
        return rc;
    struct slice share = batch.share ? (struct slice){ 0, batch.share->rows } : job_share(m->job, batch.rows);
    optimizer_prepare(&m->optimizer, step);
    rc = m->strategy->ops->begin(m->strategy, &batch, share.begin == share.end, err);
    if (rc != LS_OK)
        return rc;
    float tallies[TALLY_COUNT] = { 0 };
    tallies[TALLY_LOSS] = (float)(compute_gradient(m, &batch, share, outcome) / (double)batch.rows);
    memcpy(tallies + TALLY_VOTES, outcome->votes, sizeof outcome->votes);
    rc = m->strategy->ops->finish(m->strategy, tallies, err);
    memcpy(outcome->votes, tallies + TALLY_VOTES, sizeof outcome->votes);
    step_lap(outcome, PART_SYNC);
    outcome->seconds[PART_SYNC] -= m->strategy->update_seconds;
    outcome->seconds[PART_COMPUTE] += m->strategy->update_seconds;
    outcome->rows = batch.rows;
    outcome->loss = tallies[TALLY_LOSS];
    return rc;
}

static void minibatch_list_state(struct trainer *trainer, struct trainer_state *state)
{
    struct strategy *strategy = ((struct minibatch *)trainer)->strategy;
    strategy->ops->list_state(strategy, state);
}

/* The place in the data and in the schedule both follow from the step, so there are no numbers to keep. */
const struct trainer_ops trainer_minibatch = {
    .open = minibatch_open,
    .step = minibatch_step,
    .list_state = minibatch_list_state,
    .close = minibatch_close,
};
