#include "worker/math/chained.h"

#include <math.h>
#include <stdint.h>

#include "base/error.h"

#if defined(__AVX2__)
#include <immintrin.h>
#endif

/* Without the instruction, fmaf is a slow emulation. */
#if defined(__AVX2__) || defined(FP_FAST_FMAF)
#define multiply_add_one(factor, x, sum) fmaf(factor, x, sum)
#else
#define multiply_add_one(factor, x, sum) ((factor) * (x) + (sum))
#endif

/* ROWS by VECTORS sums stay in registers. */
#if defined(__AVX512F__)
enum { LANES = 16, ROWS = 12, VECTORS = 2 };
typedef __m512 vector;
#define multiply_add(factor, x, sum) _mm512_fmadd_ps(_mm512_set1_ps(factor), x, sum)
#elif defined(__AVX2__)
enum { LANES = 8, ROWS = 6, VECTORS = 2 };
typedef __m256 vector;
#define multiply_add(factor, x, sum) _mm256_fmadd_ps(_mm256_set1_ps(factor), x, sum)
#else
enum { LANES = 1, ROWS = 2, VECTORS = 16 };
typedef float vector;
#define multiply_add multiply_add_one
#endif

enum { COLUMNS = VECTORS * LANES };
typedef vector unaligned __attribute__((aligned(sizeof(float)), may_alias));

static void pack(float *strips, const float *b, size_t n, size_t k)
{
    for (size_t first = 0; first < n; first += COLUMNS) {
        size_t columns = LS_MIN(n - first, COLUMNS);
        for (size_t level = 0; level < k; level++, strips += COLUMNS) {
            for (size_t column = 0; column < columns; column++)
                strips[column] = b[(first + column) * k + level];
            for (size_t column = columns; column < COLUMNS; column++)
                strips[column] = 0;
        }
    }
}

static void multiply_block(float *out, size_t stride, const float *a, const float *strip, size_t m, size_t k)
{
    const float *rows[ROWS];
    vector sums[ROWS][VECTORS];
#pragma GCC unroll 16
    for (size_t row = 0; row < ROWS; row++) {
        rows[row] = a + LS_MIN(row, m - 1) * k;
        for (size_t i = 0; i < VECTORS; i++)
            sums[row][i] = (vector){ 0 };
    }
    for (size_t level = 0; level < k; level++, strip += COLUMNS) {
#pragma GCC unroll 16
        for (size_t row = 0; row < ROWS; row++)
            for (size_t i = 0; i < VECTORS; i++)
                sums[row][i] = multiply_add(rows[row][level], ((const unaligned *)strip)[i], sums[row][i]);
    }
#pragma GCC unroll 16
    for (size_t row = 0; row < ROWS; row++)
        for (size_t i = 0; i < VECTORS; i++)
            ((unaligned *)(out + LS_MIN(row, m - 1) * stride))[i] = sums[row][i];
}

static void multiply(float *out, size_t stride, const float *a, const float *strips, size_t m, size_t k,
                     size_t n)
{
    for (size_t row = 0; row < m; row += ROWS)
        for (size_t column = 0; column < n; column += COLUMNS)
            multiply_block(out + row * stride + column, stride, a + row * k, strips + column * k, m - row, k);
}

static float dot(const float *a, const float *b, size_t k)
{
    float sum = 0;
    for (size_t level = 0; level < k; level++)
        sum = multiply_add_one(a[level], b[level], sum);
    return sum;
}

static size_t count_not_below(const float *values, size_t count, float limit)
{
    uint32_t below = 0;
    for (size_t i = 0; i < count; i++)
        below += values[i] < limit;
    return count - below;
}

const struct chained CHAINED = { pack, multiply, dot, count_not_below };
