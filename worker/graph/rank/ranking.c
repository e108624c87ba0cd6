/* Each rank of the gang takes an equal share of the edges, a batch at a time. Edges that ask the same
 * question share its scores. */
#include "worker/graph/rank/ranking.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/memory.h"
#include "worker/graph/rank/scan.h"
#include "worker/graph/rank/sweep.h"
#include "worker/graph/rank/unseen.h"
#include "worker/math/kernels.h"

struct ranking {
    struct ranking_request request;
    struct edge_set **known; /* Each once, with the ranked edges. */
    size_t known_count;
    uint64_t first, count; /* This rank's share. */
    double unseen_edges;
};

/* Sums of whole numbers, which are exact in any order. A reciprocal is two digits of base 2^DIGIT_BITS. */
enum { DIGIT_BITS = 26 };
enum sum { RECIPROCAL_HIGH, RECIPROCAL_LOW, HITS_1, HITS_3, HITS_10, RANKS, SUM_COUNT };
enum { RAW = SUM_COUNT, ALL_SUMS = 2 * SUM_COUNT }; /* The filtered ones come first. */

struct target {
    struct query query;
    uint64_t entity;
};

/* Candidates that are not below a target, itself included. */
struct rivals {
    _Atomic uint64_t all, known;
};

struct batch {
    const struct graph_schema *schema;
    enum side replaced;
    struct target *targets;
    struct answer *answers; /* For each target. */
    struct rivals *rivals;  /* Likewise. */
    struct query *queries;
    uint32_t *starts; /* Each query's first target, and then the end. */
    size_t count, query_count;
};

enum {
    TARGET_BYTES = 2 * sizeof(struct target) + sizeof(struct answer) + sizeof(struct rivals) +
                   sizeof(struct query) + sizeof(uint32_t)
};

static void add_known(struct ranking *ranking, struct edge_set *set)
{
    for (size_t i = 0; i < ranking->known_count; i++)
        if (ranking->known[i] == set)
            return;
    ranking->known[ranking->known_count++] = set;
}

static ls_status pool(const struct ranking *ranking, double *sums, size_t count, struct ls_error *err)
{
    return ranking->request.gang ? collective_sum(ranking->request.gang, sums, count, err) : LS_OK;
}

ls_status ranking_open(const struct ranking_request *request, struct ranking **out, struct ls_error *err)
{
    struct ranking *ranking = memory_new(1, sizeof *ranking);
    ranking->request = *request;
    ranking->request.threads = LS_MAX(request->threads, 1);
    ranking->known = memory_new(request->known_count + 1, sizeof(struct edge_set *));
    add_known(ranking, request->edges);
    for (size_t i = 0; i < request->known_count; i++)
        if (request->known[i])
            add_known(ranking, request->known[i]);
    uint64_t rank = request->gang ? (uint64_t)collective_rank(request->gang) : 0,
             size = request->gang ? (uint64_t)collective_size(request->gang) : 1,
             total = edge_set_total(request->edges), unseen = 0;
    ranking->first = total * rank / size;
    ranking->count = total * (rank + 1) / size - ranking->first;
    ls_status rc = LS_OK;
    if (request->trained)
        rc = unseen_count(&ranking->request, ranking->first, ranking->count, &unseen, err);
    ranking->unseen_edges = (double)unseen;
    if (rc == LS_OK && request->trained)
        rc = pool(ranking, &ranking->unseen_edges, 1, err);
    if (rc == LS_OK)
        *out = ranking;
    else
        ranking_close(ranking);
    return rc;
}

void ranking_close(struct ranking *ranking)
{
    if (ranking)
        free(ranking->known);
    free(ranking);
}

static void add_targets(void *context, struct bucket_id bucket, const struct edge *edges, size_t count)
{
    struct batch *batch = context;
    for (const struct edge *edge = edges; edge < edges + count; edge++)
        batch->targets[batch->count++] = (struct target){
            { entity_of_edge(batch->schema, bucket, edge, side_opposite(batch->replaced)), edge->relation },
            entity_of_edge(batch->schema, bucket, edge, batch->replaced),
        };
}

static int compare_targets(const void *a, const void *b)
{
    return query_compare(&((const struct target *)a)->query, &((const struct target *)b)->query);
}

static void find_queries(struct batch *batch)
{
    qsort(batch->targets, batch->count, sizeof *batch->targets, compare_targets);
    batch->query_count = 0;
    for (size_t i = 0; i < batch->count; i++) {
        const struct target *target = &batch->targets[i];
        if (i == 0 || compare_targets(target - 1, target) != 0) {
            batch->starts[batch->query_count] = (uint32_t)i;
            batch->queries[batch->query_count++] = target->query;
        }
        batch->answers[i] = (struct answer){ target->entity, (uint32_t)batch->query_count - 1, 0 };
        batch->rivals[i].all = batch->rivals[i].known = 0;
    }
    batch->starts[batch->query_count] = (uint32_t)batch->count;
}

static void count_rivals(void *context, const struct scored *scored)
{
    const struct batch *batch = context;
    const struct chained *chained = kernels_best()->chained;
    float known[SWEEP_WIDEST_TILE];
    for (size_t i = 0; i < scored->known_count; i++)
        known[i] = scored->scores[scored->known[i]];
    for (size_t i = batch->starts[scored->query]; i < batch->starts[scored->query + 1]; i++) {
        /* A score that overflowed must not win. */
        float limit = isinf(batch->answers[i].score) ? NAN : batch->answers[i].score;
        size_t all = chained->count_not_below(scored->scores, scored->count, limit);
        if (all > 0)
            batch->rivals[i].all += all;
        if (all > 0 && scored->known_count > 0)
            batch->rivals[i].known += chained->count_not_below(known, scored->known_count, limit);
    }
}

static void add_rank(double sums[SUM_COUNT], uint64_t rank)
{
    uint64_t reciprocal = (1ULL << 2 * DIGIT_BITS) / rank;
    sums[RECIPROCAL_HIGH] += (double)(reciprocal >> DIGIT_BITS);
    sums[RECIPROCAL_LOW] += (double)(reciprocal & ((1U << DIGIT_BITS) - 1));
    sums[HITS_1] += rank <= 1;
    sums[HITS_3] += rank <= 3;
    sums[HITS_10] += rank <= 10;
    sums[RANKS] += (double)rank;
}

static ls_status rank_batch(struct sweep *sweep, struct batch *batch, double sums[ALL_SUMS],
                            struct ls_error *err)
{
    find_queries(batch);
    ls_status rc = sweep_ask(sweep, (enum question)batch->replaced, batch->queries, batch->query_count, err);
    if (rc == LS_OK)
        rc = sweep_score(sweep, batch->answers, batch->count, err);
    if (rc == LS_OK)
        rc = sweep_run(sweep, count_rivals, batch, err);
    for (size_t i = 0; rc == LS_OK && i < batch->count; i++) {
        uint64_t all = batch->rivals[i].all, known = batch->rivals[i].known;
        if (known == 0) /* Each true end is known, and ties with itself. */
            return ls_fail(err, LS_RETRY, "the model or the edges changed while they were being ranked");
        add_rank(sums, 1 + all - known);
        add_rank(sums + RAW, all);
    }
    return rc;
}

static ls_status rank_share(const struct ranking *ranking, struct sweep *sweep, double sums[ALL_SUMS],
                            struct ls_error *err)
{
    size_t most = sweep_capacity(sweep);
    struct batch batch = { .schema = ranking->request.schema,
                           .targets = memory_new(most, sizeof *batch.targets),
                           .answers = memory_new(most, sizeof *batch.answers),
                           .rivals = memory_new(most, sizeof *batch.rivals),
                           .queries = memory_new(most, sizeof *batch.queries),
                           .starts = memory_new(most + 1, sizeof *batch.starts) };
    struct scan scan = { .schema = batch.schema, .visit = add_targets, .context = &batch };
    ls_status rc = LS_OK;
    for (int side = 0; side < SIDE_COUNT; side++)
        for (uint64_t done = 0; rc == LS_OK && done < ranking->count; done += most) {
            batch.replaced = side;
            batch.count = 0;
            /* The anchors then share few partitions, and most buckets of known edges need not be read. */
            scan.major = side_opposite(side);
            rc = scan_range(&scan, ranking->request.edges, ranking->first + done,
                            LS_MIN(ranking->count - done, most), err);
            if (rc == LS_OK)
                rc = rank_batch(sweep, &batch, sums, err);
        }
    free(batch.targets);
    free(batch.answers);
    free(batch.rivals);
    free(batch.queries);
    free(batch.starts);
    return rc;
}

static void set_figure(struct run_result *figures, const char *prefix, const char *name, double value)
{
    char whole[sizeof figures->metrics->name];
    snprintf(whole, sizeof whole, "%s/%s", prefix, name);
    result_set_metric(figures, whole, value);
}

static double reciprocals(const double sums[SUM_COUNT])
{
    return ldexp(sums[RECIPROCAL_HIGH] + ldexp(sums[RECIPROCAL_LOW], -DIGIT_BITS), -DIGIT_BITS);
}

ls_status ranking_score(struct ranking *ranking, const struct graph_model *model, const char *prefix,
                        struct run_result *figures, struct ls_error *err)
{
    const struct ranking_request *request = &ranking->request;
    const struct sweep_request wanted = { .model = model,
                                          .known = ranking->known,
                                          .known_count = ranking->known_count,
                                          .most_queries = ranking->count,
                                          .query_bytes = TARGET_BYTES,
                                          .most_bytes = request->most_bytes,
                                          .threads = request->threads,
                                          .ticks = request->ticks };
    struct sweep *sweep = NULL;
    double sums[ALL_SUMS] = { 0 }, count = SIDE_COUNT * (double)edge_set_total(request->edges);
    ls_status rc = sweep_open(&wanted, &sweep, err);
    if (rc == LS_OK)
        rc = rank_share(ranking, sweep, sums, err);
    sweep_close(sweep);
    if (rc == LS_OK)
        rc = pool(ranking, sums, ALL_SUMS, err);
    if (rc != LS_OK || count == 0)
        return rc;
    set_figure(figures, prefix, "mrr", reciprocals(sums) / count);
    set_figure(figures, prefix, "hits@1", sums[HITS_1] / count);
    set_figure(figures, prefix, "hits@3", sums[HITS_3] / count);
    set_figure(figures, prefix, "hits@10", sums[HITS_10] / count);
    set_figure(figures, prefix, "mean_rank", sums[RANKS] / count);
    set_figure(figures, prefix, "raw_mrr", reciprocals(sums + RAW) / count);
    set_figure(figures, prefix, "raw_hits@1", sums[RAW + HITS_1] / count);
    set_figure(figures, prefix, "raw_hits@10", sums[RAW + HITS_10] / count);
    if (request->trained)
        set_figure(figures, prefix, "unseen_edges", ranking->unseen_edges);
    return LS_OK;
}
