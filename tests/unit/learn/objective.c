#include "tests/unit/learn/objective.h"

#include <math.h>

#include "base/memory.h"
#include "tests/unit/support.h"
#include "worker/graph/learn/draws.h"

enum { WIDEST = 256 };

struct point {
    const struct world *world;
    const double *values, *shared;
};

static void operate(enum graph_operator op, const double *p, const double *x, size_t n, double *out)
{
    const size_t half = n / 2;
    for (size_t i = 0; op == OPERATOR_COMPLEX_DIAGONAL && i < half; i++) {
        out[i] = x[i] * p[i] - x[half + i] * p[half + i];
        out[half + i] = x[i] * p[half + i] + x[half + i] * p[i];
    }
    for (size_t i = 0; op != OPERATOR_COMPLEX_DIAGONAL && i < n; i++) {
        out[i] = op == OPERATOR_NONE          ? x[i]
                 : op == OPERATOR_TRANSLATION ? x[i] + p[i]
                 : op == OPERATOR_DIAGONAL    ? x[i] * p[i]
                 : op == OPERATOR_AFFINE      ? p[n * n + i]
                                              : 0;
        for (size_t k = 0; op >= OPERATOR_LINEAR && k < n; k++)
            out[i] += p[i * n + k] * x[k];
    }
}

/* An entity's vector as the comparator gets it. */
static void embed(struct point at, size_t row, size_t id, enum side side, enum side replaced, double *out)
{
    const struct graph_schema *schema = &at.world->schema;
    const size_t n = schema->dimension, type = schema->relations->types[side];
    double x[WIDEST] = { 0 }, square = 0;
    for (size_t i = 0; i < n; i++)
        x[i] = at.values[at.world->starts[type] + row * n + i] +
               (schema->global_embedding ? at.shared[schema->types[type].global + i] : 0);
    bool operated = schema->dynamic ? side != replaced : side == SIDE_RHS;
    operate(operated ? schema->relations->op : OPERATOR_NONE,
            at.shared + graph_operator_place(schema, id, side), x, n, out);
    for (size_t i = schema->bias; i < n; i++)
        square += out[i] * out[i];
    for (size_t i = schema->bias; schema->comparator == COMPARATOR_COS && i < n; i++)
        out[i] /= sqrt(square);
}

static double compare(const struct graph_schema *schema, const double *a, const double *b)
{
    bool distance = schema->comparator == COMPARATOR_L2 || schema->comparator == COMPARATOR_SQUARED_L2;
    double sum = 0;
    for (size_t i = schema->bias; i < schema->dimension; i++)
        sum += distance ? (a[i] - b[i]) * (a[i] - b[i]) : a[i] * b[i];
    double score = schema->comparator == COMPARATOR_L2 ? -sqrt(sum) : distance ? -sum : sum;
    return score + (schema->bias ? a[0] + b[0] : 0);
}

static double cubes(const struct graph_schema *schema, const double *x)
{
    const bool complex = schema->relations->op == OPERATOR_COMPLEX_DIAGONAL;
    const size_t count = schema->dimension / (complex ? 2 : 1);
    double sum = 0;
    for (size_t i = 0; i < count; i++)
        sum += pow(hypot(x[i], complex ? x[count + i] : 0), 3);
    return sum;
}

struct chunk {
    size_t number, first, count, size; /* The last is that of a full one. */
    enum side replaced;
};

struct negatives {
    size_t count, nominal;
    double *vectors;
};

/* The whole table, or the chunk's ends and then the draws. */
static struct negatives embed_negatives(struct point at, struct chunk chunk)
{
    const struct world *w = at.world;
    const struct learner_settings *settings = &w->recipe.settings;
    const size_t rows = w->counts[w->relations->types[chunk.replaced]], id = w->edges->relation;
    const size_t ends = settings->batch_negatives ? chunk.count : 0;
    const uint64_t key = draws_key(w->recipe.seed, w->schema.dynamic ? 0 : id, chunk.number, chunk.replaced);
    struct negatives out = { rows, rows };
    if (!w->recipe.all_negatives)
        out = (struct negatives){ ends + settings->uniform_negatives,
                                  (ends ? chunk.size : 0) + settings->uniform_negatives };
    out.vectors = memory_new(out.count * w->schema.dimension, sizeof(double));
    for (size_t i = 0; i < out.count; i++) {
        size_t row = w->recipe.all_negatives ? i
                     : i < ends              ? w->edges[chunk.first + i].ends[chunk.replaced]
                                             : draws_row(key, i - ends, rows);
        embed(at, row, id, chunk.replaced, chunk.replaced, out.vectors + i * w->schema.dimension);
    }
    return out;
}

static double edge_loss(const struct world *w, const double *query, const double *target,
                        const struct negatives *negatives, size_t own)
{
    const struct learner_settings *settings = &w->recipe.settings;
    double truth = compare(&w->schema, query, target), sum = 0;
    for (size_t i = 0; i < negatives->count; i++) {
        double score = compare(&w->schema, query, negatives->vectors + i * w->schema.dimension);
        if (i != own)
            sum += settings->loss == GRAPH_LOSS_RANKING    ? fmax(0, settings->margin - truth + score)
                   : settings->loss == GRAPH_LOSS_LOGISTIC ? log1p(exp(score)) / (double)negatives->nominal
                                                           : exp(score - truth);
    }
    if (settings->loss == GRAPH_LOSS_LOGISTIC)
        return log1p(exp(-truth)) + sum;
    return settings->loss == GRAPH_LOSS_SOFTMAX ? log1p(sum) : sum;
}

static void add_chunk(struct point at, struct chunk chunk, struct objective *total)
{
    const struct world *w = at.world;
    const struct graph_schema *schema = &w->schema;
    const enum side known = chunk.replaced == SIDE_LHS ? SIDE_RHS : SIDE_LHS;
    const enum graph_operator op = w->recipe.op;
    struct negatives negatives = embed_negatives(at, chunk);
    for (size_t i = 0; i < chunk.count; i++) {
        const struct edge *edge = &w->edges[chunk.first + i];
        double query[WIDEST] = { 0 }, target[WIDEST] = { 0 };
        embed(at, edge->ends[known], edge->relation, known, chunk.replaced, query);
        embed(at, edge->ends[chunk.replaced], edge->relation, chunk.replaced, chunk.replaced, target);
        size_t own = w->recipe.all_negatives              ? edge->ends[chunk.replaced]
                     : w->recipe.settings.batch_negatives ? i
                                                          : SIZE_MAX;
        total->loss += (double)graph_relation(schema, edge->relation)->weight * edge->weight *
                       edge_loss(w, query, target, &negatives, own);
        if (w->recipe.settings.regularization == 0 || (!schema->dynamic && known == SIDE_LHS))
            continue;
        double sum = cubes(schema, query) + cubes(schema, target);
        if (op != OPERATOR_NONE && op < OPERATOR_LINEAR && (schema->dynamic || i == 0))
            sum += cubes(schema, at.shared + graph_operator_place(schema, edge->relation, known));
        total->penalty += w->recipe.settings.regularization * sum;
    }
    free(negatives.vectors);
}

struct objective objective_at(const struct world *w, const double *values)
{
    const struct learner_settings *settings = &w->recipe.settings;
    const struct point at = { w, values, values + w->starts[WORLD_SHARED] };
    const size_t edges = w->recipe.edges;
    size_t size = settings->batch_negatives ? settings->batch_negatives : settings->uniform_negatives;
    size = w->recipe.all_negatives ? edges : LS_MIN(size, edges);
    require(w->schema.dimension <= WIDEST);
    struct objective total = { 0 };
    for (size_t first = 0; first < edges; first += size)
        for (enum side side = 0; side < SIDE_COUNT; side++)
            add_chunk(at, (struct chunk){ first / size, first, LS_MIN(size, edges - first), size, side },
                      &total);
    return total;
}
