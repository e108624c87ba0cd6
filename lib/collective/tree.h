/* The fixed tree of sums. A subtree is `span` consecutive ranks from `first`. */
#pragma once

#include "collective/kernels.h"

enum {
    TREE_DEPTH = 10,
    TREE_MOST_RANKS = 1 << TREE_DEPTH,
    TREE_BLOCK = 2048, /* Floats summed at a time, so that partial sums stay in the first cache. */
    TREE_SCRATCH_BYTES = (TREE_DEPTH + 1) * TREE_BLOCK * sizeof(float),
};

/* The values of one rank, or the sums of a subtree that were made elsewhere. */
struct term {
    const float *values;
    int span;
};

struct tree {
    float *scratch;                     /* TREE_SCRATCH_BYTES, on a cache line. */
    struct term terms[TREE_MOST_RANKS]; /* By first rank. */
    add_function *add;
};

/* How many of a subtree's ranks are in its left half. Needs span > 1. */
int tree_split(int span);

/* Sums a subtree's terms over [offset, offset + count), at most TREE_BLOCK, into `out` and, unless it is
 * NULL, `twin`. Either may be that same range of a term. Needs two terms or more. */
void tree_sum(struct tree *tree, int first, int span, size_t offset, size_t count, float *out, float *twin);

/* The same for any number of terms. The result is valid until the tree is next used. */
const float *tree_view(struct tree *tree, int first, int span, size_t offset, size_t count);
