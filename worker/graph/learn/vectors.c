#include "worker/graph/learn/vectors.h"

#include <string.h>

#include "worker/math/blas.h"

void vectors_lay_out(struct vectors *vectors, size_t most, size_t stride, struct room *room)
{
    vectors->rows = room_take(room, most, sizeof *vectors->rows);
    vectors->inputs = room_take(room, most * stride, sizeof(float));
    vectors->values = room_take(room, most * stride, sizeof(float));
    vectors->slopes = room_take(room, most * stride, sizeof(float));
    vectors->terms = room_take(room, most, sizeof *vectors->terms);
    vectors->term_slopes = room_take(room, most, sizeof *vectors->terms);
}

struct vectors vectors_part(const struct vectors *vectors, size_t first, size_t count, size_t stride)
{
    return (struct vectors){ .count = count,
                             .values = vectors->values + first * stride,
                             .slopes = vectors->slopes + first * stride,
                             .terms = vectors->terms + first,
                             .term_slopes = vectors->term_slopes + first };
}

static size_t operator_of(const struct vectors *v, size_t i, const struct graph_schema *schema)
{
    return graph_operator_place(schema, v->role.edges[schema->dynamic ? i : 0].relation, v->role.side);
}

static size_t global_of(const struct vectors *v, const struct graph_schema *schema)
{
    return schema->types[graph_relation(schema, v->role.edges->relation)->types[v->role.side]].global;
}

/* The end of the vectors from `first` on that have the same operator. */
static size_t run_end(const struct vectors *v, size_t first, const struct graph_schema *schema)
{
    size_t end = schema->dynamic ? first + 1 : v->count;
    while (end < v->count && v->role.edges[end].relation == v->role.edges[first].relation)
        end++;
    return end;
}

/* Only a matrix or a global vector needs a copy of the table's rows. Those are not updated before their
 * slopes have gone back. */
static bool operates_on_table(const struct vectors *v, const struct graph_schema *schema)
{
    return v->role.op != OPERATOR_NONE && !graph_has_matrix(v->role.op) && !schema->global_embedding;
}

static const float *input_of(const struct vectors *v, size_t i, const struct ledger *ledger)
{
    if (operates_on_table(v, ledger->schema))
        return v->role.table->values + v->rows[i] * ledger->schema->dimension;
    return v->inputs + i * ledger->stride;
}

static void operate(struct vectors *v, size_t first, size_t end, const struct ledger *ledger)
{
    const struct rowwise *rowwise = ledger->kernels->rowwise;
    const size_t n = ledger->schema->dimension, stride = ledger->stride;
    const enum graph_operator op = v->role.op;
    const float *parameters = v->role.shared + operator_of(v, first, ledger->schema);
    if (graph_has_matrix(op))
        blas_apply(v->values + first * stride, v->inputs + first * stride, end - first, stride, parameters, n,
                   false);
    for (size_t i = first, at = first * stride; i < end; i++, at += stride) {
        if (op == OPERATOR_COMPLEX_DIAGONAL)
            rowwise->complex_multiply(v->values + at, input_of(v, i, ledger), parameters, n);
        else if (op == OPERATOR_DIAGONAL)
            rowwise->multiply(v->values + at, input_of(v, i, ledger), parameters, n);
        else if (op == OPERATOR_TRANSLATION)
            rowwise->add(v->values + at, input_of(v, i, ledger), parameters, n);
        else if (op == OPERATOR_AFFINE)
            rowwise->add(v->values + at, v->values + at, parameters + n * n, n);
    }
}

static void operate_back(struct vectors *v, size_t first, size_t end, struct ledger *ledger)
{
    const struct rowwise *rowwise = ledger->kernels->rowwise;
    const size_t n = ledger->schema->dimension, stride = ledger->stride;
    const size_t place = operator_of(v, first, ledger->schema);
    const enum graph_operator op = v->role.op;
    const float *parameters = v->role.shared + place;
    float *sums = ledger_shared(ledger, place, graph_operator_size(op, n));
    for (size_t i = first, at = first * stride; i < end; i++, at += stride) {
        if (op == OPERATOR_COMPLEX_DIAGONAL)
            rowwise->complex_multiply_back(v->slopes + at, sums, input_of(v, i, ledger), parameters, n);
        else if (op == OPERATOR_DIAGONAL)
            rowwise->multiply_back(v->slopes + at, sums, input_of(v, i, ledger), parameters, n);
        else if (op == OPERATOR_TRANSLATION)
            rowwise->add(sums, sums, v->slopes + at, n);
        else if (op == OPERATOR_AFFINE)
            rowwise->add(sums + n * n, sums + n * n, v->slopes + at, n);
    }
    if (graph_has_matrix(op)) {
        float *slopes = v->slopes + first * stride, *inputs = v->inputs + first * stride;
        blas_add_outer(sums, n, slopes, inputs, end - first, stride);
        blas_apply(inputs, slopes, end - first, stride, parameters, n, true);
        memcpy(slopes, inputs, (end - first) * stride * sizeof *slopes);
    }
}

static void gather(struct vectors *v, float *out, const struct ledger *ledger)
{
    const struct graph_schema *schema = ledger->schema;
    const size_t n = schema->dimension;
    for (size_t i = 0; i < v->count; i++, out += ledger->stride) {
        float *row = v->role.table->values + v->rows[i] * n;
        if (schema->max_norm > 0)
            graph_vector_clip(schema, row);
        if (operates_on_table(v, schema))
            continue;
        if (schema->global_embedding)
            ledger->kernels->rowwise->add(out, row, v->role.shared + global_of(v, schema), n);
        else
            memcpy(out, row, n * sizeof *out);
    }
}

static struct vector_terms take_terms(float *vector, const struct ledger *ledger)
{
    const struct graph_schema *schema = ledger->schema;
    struct vector_terms terms = { 0 };
    if (schema->bias) {
        terms.bias = vector[0];
        vector[0] = 0;
    }
    if (schema->comparator != COMPARATOR_DOT)
        terms.square = ledger->kernels->rowwise->dot(vector, vector, schema->dimension);
    if (schema->comparator == COMPARATOR_COS && terms.square > 0)
        ledger->kernels->rowwise->mix(vector, 1 / sqrtf(terms.square), vector, 0, vector, schema->dimension);
    return terms;
}

void vectors_prepare(struct vectors *v, const struct ledger *ledger)
{
    gather(v, v->role.op == OPERATOR_NONE ? v->values : v->inputs, ledger);
    for (size_t first = 0, end; v->role.op != OPERATOR_NONE && first < v->count; first = end) {
        end = run_end(v, first, ledger->schema);
        operate(v, first, end, ledger);
    }
    for (size_t i = 0; i < v->count; i++)
        v->terms[i] = take_terms(v->values + i * ledger->stride, ledger);
    v->has_slopes = false;
    memset(v->term_slopes, 0, v->count * sizeof *v->term_slopes);
}

static rowwise_cubes *cubes_for(enum graph_operator op, const struct ledger *ledger)
{
    const struct rowwise *rowwise = ledger->kernels->rowwise;
    return op == OPERATOR_COMPLEX_DIAGONAL ? rowwise->complex_cubes : rowwise->cubes;
}

static void take_terms_back(struct vectors *v, size_t i, struct penalty penalty, const struct ledger *ledger)
{
    const struct graph_schema *schema = ledger->schema;
    const struct rowwise *rowwise = ledger->kernels->rowwise;
    float *values = v->values + i * ledger->stride, *slopes = v->slopes + i * ledger->stride;
    size_t n = schema->dimension;
    if (graph_is_distance(schema->comparator))
        rowwise->mix(slopes, 1, slopes, 2 * v->term_slopes[i].square, values, n);
    if (schema->bias) {
        values[0] = v->terms[i].bias;
        slopes[0] = v->term_slopes[i].bias;
    }
    if (penalty.weight > 0)
        cubes_for(penalty.op, ledger)(slopes, values, penalty.weight, n);
    if (schema->comparator == COMPARATOR_COS && v->terms[i].square > 0) {
        size_t skip = schema->bias;
        float inverse = 1 / sqrtf(v->terms[i].square);
        float along = rowwise->dot(slopes + skip, values + skip, n - skip);
        rowwise->mix(slopes + skip, inverse, slopes + skip, -inverse * along, values + skip, n - skip);
    }
}

void vectors_go_back(struct vectors *v, struct penalty penalty, struct ledger *ledger)
{
    const struct graph_schema *schema = ledger->schema;
    for (size_t i = 0; i < v->count; i++)
        take_terms_back(v, i, penalty, ledger);
    for (size_t first = 0, end; v->role.op != OPERATOR_NONE && first < v->count; first = end) {
        end = run_end(v, first, schema);
        operate_back(v, first, end, ledger);
    }
    if (schema->global_embedding) {
        float *sums = ledger_shared(ledger, global_of(v, schema), schema->dimension);
        for (size_t i = 0; i < v->count; i++)
            ledger->kernels->rowwise->add(sums, sums, v->slopes + i * ledger->stride, schema->dimension);
    }
}

void vectors_penalize_operators(const struct vectors *v, size_t count, float weight, struct ledger *ledger)
{
    size_t n = ledger->schema->dimension;
    if (weight == 0 || v->role.op == OPERATOR_NONE || graph_has_matrix(v->role.op))
        return;
    for (size_t i = 0; i < count; i++) {
        size_t place = operator_of(v, i, ledger->schema);
        cubes_for(v->role.op, ledger)(ledger_shared(ledger, place, n), v->role.shared + place, weight, n);
    }
}
