/* A patch of the result stays in registers, while a strip of b stays in the first-level cache. */
#include "worker/math/panels.h"

#include "base/error.h"
#include "worker/math/lanes.h"

#if defined(__AVX512F__)
enum { SUMS = 24, WIDEST = 4 }; /* A patch's registers, and how many of them are side by side. */
#elif defined(__AVX2__)
enum { SUMS = 12, WIDEST = 3 };
#else
enum { SUMS = 8, WIDEST = 2 };
#endif
enum { TALLEST = 8, STRIP_BYTES = 26 * 1024, DEEPEST = STRIP_BYTES / (WIDEST * sizeof(lanes)), LINE = 64 };

static inline void fetch_ahead(struct lookahead *ahead)
{
    if (!ahead || ahead->next == ahead->count)
        return;
    const struct wanted_row row = ahead->rows[ahead->next++];
    for (size_t at = 0; at < ahead->row_bytes; at += LINE)
        __builtin_prefetch(row.bytes + at, 1);
    __builtin_prefetch(row.bytes + ahead->row_bytes - 1, 1);
    __builtin_prefetch(row.sum, 1);
}

ALWAYS_INLINE void multiply_patch(const struct panel_product *p, size_t row, const size_t height,
                                  const size_t width)
{
    const size_t a_row = p->a_row, a_level = p->a_level, b_row = p->b_row, out_row = p->out_row;
    const float *a = p->a + row * a_row, *b = p->b;
    float *out = p->out + row * out_row;
    lanes sums[TALLEST][WIDEST] = { 0 };
    for (size_t left = p->k; left > 0; left--, a += a_level, b += b_row) {
        lanes across[WIDEST];
#pragma GCC unroll 16
        for (size_t j = 0; j < width; j++)
            across[j] = lanes_load(b + j * LANES);
#pragma GCC unroll 16
        for (size_t i = 0; i < height; i++) {
            lanes factor = lanes_of(a[i * a_row]);
#pragma GCC unroll 16
            for (size_t j = 0; j < width; j++)
                sums[i][j] = lanes_fma(factor, across[j], sums[i][j]);
        }
    }
    const bool accumulate = p->accumulate;
#pragma GCC unroll 16
    for (size_t i = 0; i < height; i++, out += out_row) {
#pragma GCC unroll 16
        for (size_t j = 0; j < width; j++)
            lanes_store(out + j * LANES, accumulate ? sums[i][j] + lanes_load(out + j * LANES) : sums[i][j]);
    }
}

ALWAYS_INLINE void multiply_strip(const struct panel_product *p, const size_t width)
{
    const size_t height = LS_MIN(SUMS / width, TALLEST);
    /* A few patches of one row less waste less than one that is much lower. */
    const size_t lower = (height - p->m % height) % height;
    size_t row = 0;
    for (; lower * (height - 1) <= p->m && row < lower * (height - 1); row += height - 1) {
        fetch_ahead(p->ahead);
        multiply_patch(p, row, height - 1, width);
    }
    for (; row + height <= p->m; row += height) {
        fetch_ahead(p->ahead);
        multiply_patch(p, row, height, width);
    }
    for (; row + 2 <= p->m; row += 2)
        multiply_patch(p, row, 2, width);
    if (row < p->m)
        multiply_patch(p, row, 1, width);
}

/* The next of the fewest equal shares, none above `most`, that cover `left`. */
static size_t even_share(size_t left, size_t most)
{
    size_t shares = (left + most - 1) / most;
    return (left + shares - 1) / shares;
}

static void multiply(const struct panel_product *product)
{
    const size_t vectors = (product->n + LANES - 1) / LANES;
    struct panel_product part = *product;
    for (size_t level = 0; level < product->k; level += part.k, part.accumulate = true) {
        part.k = even_share(product->k - level, DEEPEST);
        part.a = product->a + level * product->a_level;
        for (size_t at = 0, width; at < vectors; at += width) {
            width = even_share(vectors - at, WIDEST);
            part.b = product->b + level * product->b_row + at * LANES;
            part.out = product->out + at * LANES;
            if (width == WIDEST)
                multiply_strip(&part, WIDEST);
            else if (width == 1)
                multiply_strip(&part, 1);
            else if (width == 2)
                multiply_strip(&part, 2);
            else if (WIDEST > 3)
                multiply_strip(&part, 3);
        }
    }
}

/* Shuffles within groups of four lanes are the cheap ones. So the loads put each group in its place. */
#define GROUP(first) (first), LANES + (first), (first) + 1, LANES + (first) + 1
#if defined(__AVX512F__)
#define EACH_GROUP(first) GROUP(first), GROUP((first) + 4), GROUP((first) + 8), GROUP((first) + 12)
#elif defined(__AVX2__)
#define EACH_GROUP(first) GROUP(first), GROUP((first) + 4)
#else
#define EACH_GROUP(first) GROUP(first)
#endif
#define LOW_HALVES(x, y) __builtin_shufflevector(x, y, EACH_GROUP(0))
#define HIGH_HALVES(x, y) __builtin_shufflevector(x, y, EACH_GROUP(2))

/* Four floats from every fourth row. */
ALWAYS_INLINE lanes load_groups(const float *const *rows, size_t column)
{
#if defined(__AVX512F__)
    __m256 low = _mm256_loadu2_m128(rows[4] + column, rows[0] + column);
    return _mm512_insertf32x8(_mm512_castps256_ps512(low),
                              _mm256_loadu2_m128(rows[12] + column, rows[8] + column), 1);
#elif defined(__AVX2__)
    return _mm256_loadu2_m128(rows[4] + column, rows[0] + column);
#else
    return lanes_load(rows[0] + column);
#endif
}

static void transpose(float *out, size_t out_row, const float *in, size_t in_row, size_t rows, size_t columns)
{
    for (size_t row = 0; row < rows; row += LANES) {
        const float *from[LANES];
        for (size_t i = 0; i < LANES; i++)
            from[i] = in + LS_MIN(row + i, rows - 1) * in_row;
        for (size_t column = 0; column < columns; column += 4) {
            lanes a = load_groups(from, column), b = load_groups(from + 1, column);
            lanes c = load_groups(from + 2, column), d = load_groups(from + 3, column);
            float *to = out + column * out_row + row;
            lanes_store(to, LOW_HALVES(LOW_HALVES(a, c), LOW_HALVES(b, d)));
            lanes_store(to + out_row, HIGH_HALVES(LOW_HALVES(a, c), LOW_HALVES(b, d)));
            lanes_store(to + 2 * out_row, LOW_HALVES(HIGH_HALVES(a, c), HIGH_HALVES(b, d)));
            lanes_store(to + 3 * out_row, HIGH_HALVES(HIGH_HALVES(a, c), HIGH_HALVES(b, d)));
        }
    }
}

const struct panels PANELS = { .multiply = multiply, .transpose = transpose };
