/* From a model's files to vectors that are ready to be multiplied. What becomes of a vector never depends on
 * those that it is handled with. */
#pragma once

#include "worker/graph/files/model.h"
#include "worker/graph/learn/operator.h"
#include "worker/graph/rank/entity.h"

/* One thread's room for a tile of `width` vectors. */
struct tile {
    size_t width;
    float *stored, *ready, *strips; /* [width, dimension] */
    float *scores;                  /* [CHAINED_STRIP, width] */
    struct vector_terms *terms;     /* [width] */
};

size_t tile_bytes(size_t width, size_t dimension);
/* `width` is in whole strips. Free it after a failure too. */
LS_MUST_USE ls_status tile_init(struct tile *tile, size_t width, size_t dimension, struct ls_error *err);
void tile_free(struct tile *tile);

/* Reads `count` neighbours of one partition, clipped and shifted. */
LS_MUST_USE ls_status vectors_read(const struct graph_model *model, uint64_t first, size_t count, float *out,
                                   struct ls_error *err);

struct wanted_vector {
    uint64_t entity;
    size_t row;
};
/* Likewise any entities, each into its row of `out`, with one of `tiles` for each thread. Sorts `wanted`. */
LS_MUST_USE ls_status vectors_gather(const struct graph_model *model, struct wanted_vector *wanted,
                                     size_t count, float *out, struct tile *tiles, int threads,
                                     struct ls_error *err);

struct treatment {
    bool operated; /* By the operator that `relation` has on `side`. */
    size_t relation;
    enum side side;
    bool unbiased;
};
/* Fills tile->ready and tile->terms from up to tile->width vectors. Overwrites its strips and scores. */
void tile_prepare(const struct graph_model *model, struct treatment treatment, const float *in, size_t count,
                  struct tile *tile);
