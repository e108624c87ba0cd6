/* Synchronous data parallelism, with the update between the two halves of the all-reduce: a rank sums its
 * slice of the gradient, updates that slice while the sums are in cache, and all gather the new parameters.
 * So each rank keeps, and works on, only its share of the optimizer's state. */
#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "worker/sync/strategy.h"

struct allreduce {
    struct strategy base;
    const struct job *job;
    const struct optimizer *optimizer;
    struct collective_buffer *parameters, *gradient; /* Both end with the tallies. */
    size_t count;
    struct slice own;
    float *states[OPTIMIZER_MOST_STATES]; /* For the slice `own`. */
};

static void allreduce_close(struct strategy *strategy)
{
    struct allreduce *a = (struct allreduce *)strategy;
    for (size_t i = 0; i < OPTIMIZER_MOST_STATES; i++)
        free(a->states[i]);
    free(a);
}

static ls_status set_up(struct allreduce *a, struct ls_error *err)
{
    const struct job *job = a->job;
    ls_status rc = collective_allocate(job->gang, a->count, BUFFER_REPLICATED, &a->parameters, err);
    if (rc == LS_OK)
        rc = collective_allocate(job->gang, a->count, BUFFER_PER_RANK, &a->gradient, err);
    for (size_t i = 0; rc == LS_OK && i < a->optimizer->state_count; i++) {
        a->states[i] = memory_large(a->own.end - a->own.begin, sizeof(float), "the optimizer's state", err);
        rc = a->states[i] ? LS_OK : LS_RETRY;
    }
    if (rc != LS_OK)
        return rc;
    a->base.parameters = a->parameters->values;
    a->base.gradient = a->gradient->values;
    model_initialize(&job->model, job->spec->seed, a->parameters->values, a->own.begin, a->own.end);
    return collective_all_gather(job->gang, a->parameters, a->count, err);
}

static ls_status allreduce_open(const struct job *job, const struct optimizer *optimizer,
                                struct strategy **out, struct ls_error *err)
{
    struct allreduce *a = memory_new(1, sizeof *a);
    a->base.ops = &strategy_allreduce;
    a->job = job;
    a->optimizer = optimizer;
    a->count = job->model.parameter_count + TALLY_COUNT;
    a->own = collective_slice(a->count, job->rank, job->workers);
    ls_status rc = set_up(a, err);
    if (rc == LS_OK)
        *out = &a->base;
    else
        allreduce_close(&a->base);
    return rc;
}

static void update_range(struct allreduce *a, const struct update_rule *rule, size_t begin, size_t end,
                         const float *sums)
{
    size_t offset = begin - a->own.begin;
    a->optimizer->update(rule, end - begin, a->parameters->values + begin, sums,
                         a->states[0] ? a->states[0] + offset : NULL,
                         a->states[1] ? a->states[1] + offset : NULL);
}

/* A block may run from the weights into the biases, and on into the tallies. */
static void take_sums(void *context, size_t begin, size_t count, const float *sums)
{
    struct allreduce *a = context;
    const struct model *model = &a->job->model;
    size_t end = begin + count;
    size_t biases = LS_MIN(LS_MAX(model->weight_count, begin), end);
    size_t tallies = LS_MIN(LS_MAX(model->parameter_count, begin), end);
    if (begin < biases)
        update_range(a, &a->optimizer->for_weights, begin, biases, sums);
    if (biases < tallies)
        update_range(a, &a->optimizer->for_biases, biases, tallies, sums + (biases - begin));
    memcpy(a->parameters->values + tallies, sums + (tallies - begin), (end - tallies) * sizeof *sums);
}

static ls_status allreduce_update(struct strategy *strategy, float tallies[TALLY_COUNT], struct ls_error *err)
{
    struct allreduce *a = (struct allreduce *)strategy;
    size_t place = a->job->model.parameter_count;
    memcpy(a->gradient->values + place, tallies, TALLY_COUNT * sizeof *tallies);
    ls_status rc = collective_reduce_scatter(a->job->gang, a->gradient, a->count, take_sums, a, err);
    if (rc == LS_OK)
        rc = collective_all_gather(a->job->gang, a->parameters, a->count, err);
    if (rc == LS_OK)
        memcpy(tallies, a->parameters->values + place, TALLY_COUNT * sizeof *tallies);
    return rc;
}

const struct strategy_ops strategy_allreduce = { "allreduce", allreduce_open, allreduce_update,
                                                 allreduce_close };
