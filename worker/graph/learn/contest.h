/* A chunk of edges with one end to be guessed. The other ends are the queries, and the true ends the targets.
 *
 * Negatives come in tiles, each scored against blocks of queries by a matrix product. For softmax they come
 * twice, in the same order: to contest_tally, and then to contest_learn. Scores are kept between the two as
 * far as there is room, and the rest are computed again. */
#pragma once

#include "worker/graph/learn/vectors.h"

enum { CONTEST_TILE = 240 }; /* The most negatives at a time. They and their slopes fit the second cache. */

/* What both contests of a learner use. */
struct arena {
    struct learner_settings settings;
    struct ledger ledger;
    struct lookahead ahead;
    float *scores, *slopes; /* Of one tile and one block. */
};

struct contest {
    struct arena *arena;
    struct vectors queries, targets;
    float *turned; /* [blocks, stride, CONTRAST_QUERIES]: the queries, transposed. */
    float *true_scores, *weights;
    struct contrast_block *blocks;
    float *kept;
    size_t kept_size, kept_at;
};

/* Which negatives of a tile are the targets themselves, and so do not count. */
struct tile_origin {
    enum { TILE_DRAWN, TILE_OF_TARGETS, TILE_OF_TABLE } kind;
    size_t first; /* Among the targets, or the table's rows. */
};

/* `kept` is the caller's to set. */
void contest_lay_out(struct contest *contest, struct arena *arena, size_t most_edges, struct room *room);

/* The queries and targets are prepared. `negatives` is the count that the logistic loss divides by. */
void contest_open(struct contest *contest, float relation_weight, size_t negatives);
void contest_tally(struct contest *contest, const struct vectors *tile, struct tile_origin origin);
/* Between the last tally and the first learn. */
void contest_rewind(struct contest *contest);
/* Sets the tile's slopes, and adds to the queries'. */
void contest_learn(struct contest *contest, struct vectors *tile, struct tile_origin origin);
/* Adds the slopes of the true scores, and returns the loss. */
double contest_close(struct contest *contest);
