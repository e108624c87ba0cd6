#include "worker/graph/learn/operator.h"

#include <string.h>

#include "worker/math/kernels.h"

static float dot(const float *a, const float *b, size_t count)
{
    return (float)kernels_best()->dot(a, b, NULL, count);
}

void graph_vector_clip(const struct graph_schema *schema, float *vector)
{
    float length = schema->max_norm > 0 ? sqrtf(dot(vector, vector, schema->dimension)) : 0;
    for (size_t i = 0; length > schema->max_norm && i < schema->dimension; i++)
        vector[i] *= schema->max_norm / (length + 1e-7F);
}

void graph_vector_shift(const struct graph_schema *schema, const float *shared, size_t type, float *vector)
{
    for (size_t i = 0; schema->global_embedding && i < schema->dimension; i++)
        vector[i] += shared[schema->types[type].global + i];
}

void graph_operator_apply(const struct graph_schema *schema, const float *shared, size_t id, enum side side,
                          const float *in, float *out)
{
    const float *p = shared + graph_operator_place(schema, id, side);
    enum graph_operator op = graph_relation(schema, id)->op;
    size_t n = schema->dimension, half = n / 2;
    for (size_t i = 0; i < n; i++) {
        if (graph_has_matrix(op))
            out[i] = dot(p + i * n, in, n) + (op == OPERATOR_AFFINE ? p[n * n + i] : 0);
        else if (op == OPERATOR_COMPLEX_DIAGONAL)
            out[i] = i < half ? in[i] * p[i] - in[half + i] * p[half + i]
                              : in[i - half] * p[i] + in[i] * p[i - half];
        else
            out[i] = op == OPERATOR_NONE ? in[i] : op == OPERATOR_DIAGONAL ? in[i] * p[i] : in[i] + p[i];
    }
}

struct vector_terms graph_vector_prepare(const struct graph_schema *schema, float *vector)
{
    struct vector_terms terms = { 0 };
    if (schema->bias) {
        terms.bias = vector[0];
        vector[0] = 0;
    }
    if (schema->comparator != COMPARATOR_DOT)
        terms.square = dot(vector, vector, schema->dimension);
    for (size_t i = 0; schema->comparator == COMPARATOR_COS && terms.square > 0 && i < schema->dimension; i++)
        vector[i] /= sqrtf(terms.square);
    return terms;
}
