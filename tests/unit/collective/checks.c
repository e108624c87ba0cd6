/* Checks against a plain reference of the fixed tree, on values whose sum depends on the order. */
#include "ranks.h"

#include "base/memory.h"

enum { MOST_RANKS = 512 };

static double value_of(int rank, size_t index, unsigned seed)
{
    uint64_t bits = (index * 1021 + rank + ((uint64_t)seed << 40) + 1) * 0x9e3779b97f4a7c15U;
    bits = (bits ^ bits >> 29) * 0xbf58476d1ce4e5b9U;
    return (double)(int64_t)bits * 1e-19 * (1 + bits % 251);
}

/* Adds neighbours, level by level; an odd one out moves up as it is. */
static double reference(int size, size_t index, unsigned seed, bool single)
{
    double level[MOST_RANKS];
    expect(size >= 1 && size <= MOST_RANKS);
    for (int rank = 0; rank < size; rank++)
        level[rank] = single ? (float)value_of(rank, index, seed) : value_of(rank, index, seed);
    for (int step = 1; step < size; step *= 2)
        for (int i = 0; i + step < size; i += 2 * step)
            level[i] = single ? (float)level[i] + (float)level[i + step] : level[i] + level[i + step];
    return level[0];
}

static void fill(struct collective *c, float *values, size_t count, unsigned seed)
{
    for (size_t i = 0; i < count; i++)
        values[i] = (float)value_of(collective_rank(c), i, seed);
}

static void expect_sums(struct collective *c, const float *values, size_t count, unsigned seed)
{
    for (size_t i = 0; i < count; i++)
        expect(values[i] == (float)reference(collective_size(c), i, seed, true));
}

void check_all_reduce(struct collective *c, struct collective_buffer *buffer, size_t count, unsigned seed)
{
    size_t filled = LS_MIN(count + 1, buffer->capacity);
    fill(c, buffer->values, filled, seed);
    expect(collective_all_reduce(c, buffer, count, &rank_error) == LS_OK);
    expect_sums(c, buffer->values, count, seed);
    expect(filled == count || buffer->values[count] == (float)value_of(collective_rank(c), count, seed));
}

struct update {
    float *weights;
    size_t next;
};

static void store_sums(void *context, size_t begin, size_t count, const float *sums)
{
    struct update *update = context;
    expect(begin == update->next && begin % 16 == 0 && count > 0);
    memcpy(update->weights + begin, sums, count * sizeof *sums);
    update->next += count;
}

void check_step(struct collective *c, struct collective_buffer *gradient, struct collective_buffer *weights,
                size_t count, unsigned seed)
{
    struct slice slice = collective_slice(count, collective_rank(c), collective_size(c));
    struct update update = { weights->values, slice.begin };
    fill(c, gradient->values, count, seed);
    expect(collective_reduce_scatter(c, gradient, count, store_sums, &update, &rank_error) == LS_OK);
    expect(update.next == slice.end);
    expect(collective_all_gather(c, weights, count, &rank_error) == LS_OK);
    expect_sums(c, weights->values, count, seed);
}

void check_sum(struct collective *c, size_t count, unsigned seed)
{
    double *values = memory_new(count + 1, sizeof *values);
    for (size_t i = 0; i < count; i++)
        values[i] = value_of(collective_rank(c), i, seed);
    expect(collective_sum(c, values, count, &rank_error) == LS_OK);
    for (size_t i = 0; i < count; i++)
        expect(values[i] == reference(collective_size(c), i, seed, false));
    free(values);
}
