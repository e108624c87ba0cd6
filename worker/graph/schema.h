/* What a graph and its model consist of, in PyTorch-BigGraph's terms. Its config.json is the stored form. */
#pragma once

#include "base/json.h"
#include "worker/data/sides.h"

enum { GRAPH_MOST_PARTITIONS = 256, GRAPH_MOST_TYPES = 256, GRAPH_MOST_DIMENSIONS = 8192 };

enum side { SIDE_LHS, SIDE_RHS };

/* With each, its parameters in their order. */
enum graph_operator {
    OPERATOR_NONE,
    OPERATOR_TRANSLATION,      /* translation[dimension] */
    OPERATOR_DIAGONAL,         /* diagonal[dimension] */
    OPERATOR_COMPLEX_DIAGONAL, /* real[dimension / 2], imag[dimension / 2] */
    OPERATOR_LINEAR,           /* matrix[dimension, dimension], as the checkpoint holds it */
    OPERATOR_AFFINE,           /* matrix, translation */
    OPERATOR_COUNT,
};
enum graph_comparator {
    COMPARATOR_DOT,
    COMPARATOR_COS,
    COMPARATOR_L2,
    COMPARATOR_SQUARED_L2,
    COMPARATOR_COUNT
};
extern const char *const graph_operator_names[OPERATOR_COUNT],
    *const graph_comparator_names[COMPARATOR_COUNT], *const graph_side_names[SIDE_COUNT];

struct entity_type {
    char *name;
    size_t partitions; /* 1, or as many as every other partitioned type has. */
    uint32_t *counts;  /* [GRAPH_MOST_PARTITIONS]: each one's entities. Zero until they are read. */
    size_t global;     /* With global_embedding, where its vector is among the shared parameters. */
};

struct relation {
    char *name;
    size_t types[SIDE_COUNT];
    enum graph_operator op;
    float weight;
    bool all_negatives;
    size_t first_parameter; /* Among the shared ones. */
};

struct graph_schema {
    struct entity_type *types;
    struct relation *relations;
    size_t type_count, relation_count;
    /* One entry stands for all relation ids, and each id has an operator on either side. Otherwise an id is
     * an entry's index, and has one on the right. */
    bool dynamic;
    size_t relation_ids;

    size_t dimension;
    enum graph_comparator comparator;
    bool bias, global_embedding;
    float max_norm; /* 0 for none. */

    size_t grid[SIDE_COUNT]; /* The buckets on each side. */
    size_t shared_count;     /* The operators' parameters and the global vectors, as one array. */
};

/* Takes the config's defaults, and refuses what it cannot follow. A `dimension` or `num_partitions` that is
 * absent is 0, for the caller to choose. Free it after a failure too. */
LS_MUST_USE ls_status graph_schema_read(struct graph_schema *schema, const cJSON *config,
                                        struct ls_error *err);
/* The keys of a config that the schema decides. The caller deletes it. */
cJSON *graph_schema_write(const struct graph_schema *schema);
/* Sets the grid and the places of the shared parameters, once relation_ids is known. */
LS_MUST_USE ls_status graph_schema_lay_out(struct graph_schema *schema, struct ls_error *err);
void graph_schema_free(struct graph_schema *schema); /* Accepts a zeroed one. */

/* type_count if there is none of that name. */
size_t graph_find_type(const struct graph_schema *schema, const char *name);
size_t graph_operator_size(enum graph_operator op, size_t dimension);
/* Sets shared[shared_count] so that every operator changes nothing. */
void graph_shared_initialize(const struct graph_schema *schema, float *shared);

static inline const struct relation *graph_relation(const struct graph_schema *schema, size_t id)
{
    return &schema->relations[schema->dynamic ? 0 : id];
}

/* Where an id's operator is among the shared parameters. Only dynamic relations have one on the left. */
static inline size_t graph_operator_place(const struct graph_schema *schema, size_t id, enum side side)
{
    const struct relation *relation = graph_relation(schema, id);
    size_t number = schema->dynamic ? id * SIDE_COUNT + side : 0;
    return relation->first_parameter + number * graph_operator_size(relation->op, schema->dimension);
}

/* The partition of a type that the buckets with this number on its side refer to. */
static inline size_t graph_partition(const struct graph_schema *schema, size_t type, size_t bucket_side)
{
    return schema->types[type].partitions == 1 ? 0 : bucket_side;
}

struct bucket_id {
    size_t sides[SIDE_COUNT];
};

struct edge {
    uint32_t ends[SIDE_COUNT]; /* Offsets within the bucket's partitions. */
    uint32_t relation;
    float weight;
};
