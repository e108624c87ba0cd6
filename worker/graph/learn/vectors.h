/* Some entities' vectors on their way from a table to the comparator, as operator.h has it, and their slopes
 * on the way back. */
#pragma once

#include "worker/graph/learn/ledger.h"
#include "worker/graph/learn/operator.h"

/* The end of a relation that the entities stand at. */
struct role {
    struct embeddings *table;
    const float *shared;
    enum side side;
    enum graph_operator op; /* OPERATOR_NONE for the end that is not operated. */
    const struct edge
        *edges; /* Each vector's relation id. Unless they are dynamic, the first's goes for all. */
};

struct vectors {
    struct role role;
    size_t count;
    uint32_t *rows;
    float *inputs, *values, *slopes; /* [count, stride]: before the operator, prepared, and the latter's. */
    bool has_slopes;                 /* The first to come are stored, so that nothing has to be zeroed. */
    struct vector_terms *terms, *term_slopes;
};

void vectors_lay_out(struct vectors *vectors, size_t most, size_t stride, struct room *room);
/* Some of them, for scoring. */
struct vectors vectors_part(const struct vectors *vectors, size_t first, size_t count, size_t stride);

/* Needs role, count and rows. Clips the table's rows. */
void vectors_prepare(struct vectors *vectors, const struct ledger *ledger);

/* The N3 penalty's weight, and the operator that says what a modulus is. */
struct penalty {
    float weight;
    enum graph_operator op;
};

/* Leaves the slopes of the table's rows in `slopes`, and those of the shared parameters in the ledger. */
void vectors_go_back(struct vectors *vectors, struct penalty penalty, struct ledger *ledger);
/* Adds the penalty on the operators of the first `count`. */
void vectors_penalize_operators(const struct vectors *vectors, size_t count, float weight,
                                struct ledger *ledger);
