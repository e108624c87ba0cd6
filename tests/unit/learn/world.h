/* A small graph with random parameters and one batch of edges. */
#pragma once

#include "worker/graph/learn/learner.h"
#include "worker/math/kernels.h"

enum { WORLD_TABLES = 2, WORLD_RELATIONS = 3, WORLD_SHARED = WORLD_TABLES, WORLD_PARTS };

struct recipe {
    size_t dimension, entities, edges;
    enum graph_operator op;
    enum graph_comparator comparator;
    bool dynamic, all_negatives, bias, global_embedding;
    bool two_tables; /* Two types, of which the second has three entities more. */
    bool cramped;    /* Only half of the scores are kept between a softmax's two passes. */
    float max_norm;
    struct learner_settings settings;
    uint64_t seed;
};

struct world {
    struct recipe recipe;
    struct graph_schema schema;
    struct entity_type types[WORLD_TABLES];
    struct relation relations[WORLD_RELATIONS];
    uint32_t counts[WORLD_TABLES];
    struct edge *edges;
    /* All parameters are one array, and so are their Adagrad sums: each table, and then the shared ones. */
    size_t starts[WORLD_PARTS + 1], square_starts[WORLD_PARTS + 1];
    float *values;
};

/* The edges have weights, a self-loop and a duplicate. */
struct world *world_new(const struct recipe *recipe);
void world_free(struct world *world);

struct learner *world_learner(const struct world *world);

/* A copy of a world's parameters to train. */
struct step {
    double loss;
    float *values, *squares;
    struct embeddings embeddings[WORLD_TABLES];
    struct learner_tables tables;
};

/* With every Adagrad sum at `square`. */
struct step *step_new(const struct world *world, float square);
/* The same, after training on the batch. */
struct step *world_step(const struct world *world, const struct kernels *kernels, float square, float rate,
                        float relation_rate);
void step_free(struct step *step);
