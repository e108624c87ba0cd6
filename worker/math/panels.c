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

#if defined(__AVX512F__)
#define LOW_HALVES 0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23
#define HIGH_HALVES 8, 24, 9, 25, 10, 26, 11, 27, 12, 28, 13, 29, 14, 30, 15, 31
#elif defined(__AVX2__)
#define LOW_HALVES 0, 8, 1, 9, 2, 10, 3, 11
#define HIGH_HALVES 4, 12, 5, 13, 6, 14, 7, 15
#else
#define LOW_HALVES 0, 4, 1, 5
#define HIGH_HALVES 2, 6, 3, 7
#endif

/* Each perfect shuffle rotates the bits of (row, column) by one place. */
ALWAYS_INLINE void transpose_square(lanes square[LANES])
{
#pragma GCC unroll 16
    for (size_t round = 1; round < LANES; round *= 2) {
        lanes mixed[LANES];
#pragma GCC unroll 16
        for (size_t i = 0; i < LANES / 2; i++) {
            mixed[2 * i] = __builtin_shufflevector(square[i], square[LANES / 2 + i], LOW_HALVES);
            mixed[2 * i + 1] = __builtin_shufflevector(square[i], square[LANES / 2 + i], HIGH_HALVES);
        }
#pragma GCC unroll 16
        for (size_t i = 0; i < LANES; i++)
            square[i] = mixed[i];
    }
}

static void transpose(float *out, size_t out_row, const float *in, size_t in_row, size_t rows, size_t columns)
{
    for (size_t row = 0; row < rows; row += LANES) {
        for (size_t column = 0; column < columns; column += LANES) {
            lanes square[LANES];
#pragma GCC unroll 16
            for (size_t i = 0; i < LANES; i++)
                square[i] = row + i < rows ? lanes_load(in + (row + i) * in_row + column) : lanes_of(0);
            transpose_square(square);
#pragma GCC unroll 16
            for (size_t i = 0; i < LANES; i++)
                lanes_store(out + (column + i) * out_row + row, square[i]);
        }
    }
}

const struct panels PANELS = { .multiply = multiply, .transpose = transpose };
