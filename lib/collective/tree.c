#include "collective/tree.h"

struct block {
    const struct tree *tree;
    size_t offset, count;
};

static const float *evaluate(const struct block *block, int first, int span, float *scratch);

int tree_split(int span)
{
    return 1 << (31 - __builtin_clz((unsigned)span - 1));
}

static void combine(const struct block *block, int first, int span, float *scratch, float *out, float *twin)
{
    int half = tree_split(span);
    const float *left = evaluate(block, first, half, scratch);
    const float *right = evaluate(block, first + half, span - half, scratch + TREE_BLOCK);
    block->tree->add(out, twin, left, right, block->count);
}

static const float *evaluate(const struct block *block, int first, int span, float *scratch)
{
    const struct term *term = &block->tree->terms[first];
    if (term->span == span)
        return term->values + block->offset;
    combine(block, first, span, scratch, scratch, NULL);
    return scratch;
}

void tree_sum(struct tree *tree, int first, int span, size_t offset, size_t count, float *out, float *twin)
{
    combine(&(struct block){ tree, offset, count }, first, span, tree->scratch, out, twin);
}

const float *tree_view(struct tree *tree, int first, int span, size_t offset, size_t count)
{
    return evaluate(&(struct block){ tree, offset, count }, first, span, tree->scratch);
}
