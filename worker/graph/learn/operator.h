/* From stored vectors to a score, for training and evaluation alike. Each end is clipped, shifted, put
 * through its operator if it has one, and prepared; the score then follows from the dot product of the two.
 * Vectors have schema->dimension floats. Any thread may call these. */
#pragma once

#include <math.h>

#include "worker/graph/schema.h"

/* Whether the end on `side` goes through an operator when the end on `replaced` is the one being guessed. It
 * holds for exactly one side. */
static inline bool graph_is_operated(const struct graph_schema *schema, enum side side, enum side replaced)
{
    return schema->dynamic ? side != replaced : side == SIDE_RHS;
}

static inline bool graph_has_matrix(enum graph_operator op)
{
    return op == OPERATOR_LINEAR || op == OPERATOR_AFFINE;
}

/* Shortens it to max_norm, if there is one. */
void graph_vector_clip(const struct graph_schema *schema, float *vector);
/* Adds its type's global vector, if there is one. */
void graph_vector_shift(const struct graph_schema *schema, const float *shared, size_t type, float *vector);
/* Applies a relation id's operator for `side`. `out` is not `in`. */
void graph_operator_apply(const struct graph_schema *schema, const float *shared, size_t id, enum side side,
                          const float *in, float *out);

/* What a score needs of a prepared vector besides the dot product. */
struct vector_terms {
    float bias;
    float square; /* Its squared length, for the distances; for cos, that before it was normalised. */
};

/* Takes the bias out of the first place, leaving 0, and normalises for cos. A zero vector stays zero. */
struct vector_terms graph_vector_prepare(const struct graph_schema *schema, float *vector);

static inline bool graph_is_distance(enum graph_comparator comparator)
{
    return comparator == COMPARATOR_L2 || comparator == COMPARATOR_SQUARED_L2;
}

/* The score of two prepared vectors. What is no number stays so. */
static inline float graph_score(enum graph_comparator comparator, float dot, struct vector_terms a,
                                struct vector_terms b)
{
    if (!graph_is_distance(comparator))
        return dot + a.bias + b.bias;
    float square = a.square + b.square - 2 * dot;
    square = square < 0 ? 0 : square;
    return a.bias + b.bias - (comparator == COMPARATOR_L2 ? sqrtf(square) : square);
}
