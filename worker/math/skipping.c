/* A block of b is packed into strips that each fit the first-level cache. A block of a becomes, for each pair
 * of rows, a list of the places where either is not zero. Two rows of a strip of the result then stay in
 * registers while that list is walked. Single rows would skip more, but would need a load for every
 * multiply-add, and end up slower. */
#include "worker/math/skipping.h"

#include <math.h>
#include <stdint.h>
#include <string.h>

#include "base/error.h"

#if defined(__AVX2__)
#include <immintrin.h>
#endif

#if defined(__AVX512F__)
enum { LANES = 16 };
typedef __m512 vector;
#define multiply_add(factor, x, sum) _mm512_fmadd_ps(_mm512_set1_ps(factor), x, sum)
#elif defined(__AVX2__)
enum { LANES = 8 };
typedef __m256 vector;
#define multiply_add(factor, x, sum) _mm256_fmadd_ps(_mm256_set1_ps(factor), x, sum)
#else
enum { LANES = 1 };
typedef float vector;
#define multiply_add(factor, x, sum) fmaf(factor, x, sum)
#endif

/* Or the compiler loads a value again for each use, and works its address out again for each load. */
#define keep_address(p) __asm__("" : "+r"(p))
#if defined(__AVX2__)
#define keep_in_register(x) __asm__("" : "+v"(x))
#else
#define keep_in_register(x) (void)(x)
#endif

typedef vector unaligned __attribute__((aligned(sizeof(float)), may_alias));

/* Twice four chains of multiply-adds keep two units busy. A block is at most ROWS by DEPTH of a, and DEPTH by
 * WIDTH of b. */
enum {
    CHAINS = 4,
    STRIP = CHAINS * LANES,
    ROWS = 128,
    DEPTH = 128,
    WIDTH = 512,
    TILE = 8,
    ENTRIES = ROWS / 2 * DEPTH + 2 * TILE
};

struct scratch {
    float packed[(DEPTH + 1) * WIDTH]; /* The spare level keeps the strips out of each other's cache sets. */
    float turned[TILE][DEPTH];
    float upper[ENTRIES], lower[ENTRIES];
    uint32_t places[ENTRIES]; /* Of the entry's row of b, within a strip. */
    uint32_t starts[ROWS / 2 + 1];
};
_Static_assert(sizeof(struct scratch) <= SKIPPING_SCRATCH_BYTES, "the scratch area is too small");

struct block {
    size_t row, rows, level, depth, column, width;
};

static void pack(struct scratch *s, const struct product *p, const struct block *at)
{
    size_t whole = at->width - at->width % STRIP;
    for (size_t level = 0; level < at->depth; level++) {
        const float *source = p->b + (at->level + level) * p->n + at->column;
        float *target = s->packed + level * STRIP;
        for (size_t column = 0; column < whole; column += STRIP, target += (DEPTH + 1) * STRIP)
            for (size_t chain = 0; chain < CHAINS; chain++)
                ((unaligned *)target)[chain] = ((const unaligned *)(source + column))[chain];
        if (whole < at->width) {
            memset(target, 0, STRIP * sizeof(float));
            memcpy(target, source + whole, (at->width - whole) * sizeof(float));
        }
    }
}

#if defined(__AVX2__)
/* For each set of eight lanes, the chosen ones' numbers, a byte each. */
static uint64_t chosen_lanes[256];

__attribute__((constructor, target("arch=x86-64"))) static void list_chosen_lanes(void)
{
    for (unsigned set = 0; set < 256; set++)
        for (unsigned lane = 8; lane-- > 0;)
            if (set >> lane & 1)
                chosen_lanes[set] = chosen_lanes[set] << 8 | lane;
}

/* Returns how much of the rows it has dealt with. */
static inline size_t list_by_eights(struct scratch *s, const float *upper, const float *lower, size_t depth,
                                    uint32_t *count)
{
    size_t level = 0, end = *count;
    for (; level + 8 <= depth; level += 8) {
        __m256 above = _mm256_loadu_ps(upper + level), below = _mm256_loadu_ps(lower + level),
               zero = _mm256_setzero_ps();
        __m256 used =
            _mm256_or_ps(_mm256_cmp_ps(above, zero, _CMP_NEQ_UQ), _mm256_cmp_ps(below, zero, _CMP_NEQ_UQ));
        unsigned set = (unsigned)_mm256_movemask_ps(used);
        __m256i lanes = _mm256_cvtepu8_epi32(_mm_loadl_epi64((const __m128i *)&chosen_lanes[set]));
        __m256i levels = _mm256_add_epi32(lanes, _mm256_set1_epi32((int)level));
        _mm256_storeu_ps(s->upper + end, _mm256_permutevar8x32_ps(above, lanes));
        _mm256_storeu_ps(s->lower + end, _mm256_permutevar8x32_ps(below, lanes));
        _mm256_storeu_si256((__m256i *)(s->places + end), _mm256_slli_epi32(levels, __builtin_ctz(STRIP)));
        end += (size_t)__builtin_popcount(set);
    }
    *count = (uint32_t)end;
    return level;
}

/* Returns how many levels of TILE columns it has turned into rows. */
static inline size_t turn_by_eights(struct scratch *s, const float *source, size_t stride, size_t depth)
{
    size_t level = 0;
    for (; level + 8 <= depth; level += 8, source += 8 * stride) {
        for (size_t half = 0; half < 8; half += 4) {
            __m256 r[4];
            for (size_t i = 0; i < 4; i++)
                r[i] = _mm256_loadu2_m128(source + (i + 4) * stride + half, source + i * stride + half);
            __m256 low01 = _mm256_unpacklo_ps(r[0], r[1]), high01 = _mm256_unpackhi_ps(r[0], r[1]);
            __m256 low23 = _mm256_unpacklo_ps(r[2], r[3]), high23 = _mm256_unpackhi_ps(r[2], r[3]);
            _mm256_storeu_ps(s->turned[half] + level, _mm256_shuffle_ps(low01, low23, 0x44));
            _mm256_storeu_ps(s->turned[half + 1] + level, _mm256_shuffle_ps(low01, low23, 0xee));
            _mm256_storeu_ps(s->turned[half + 2] + level, _mm256_shuffle_ps(high01, high23, 0x44));
            _mm256_storeu_ps(s->turned[half + 3] + level, _mm256_shuffle_ps(high01, high23, 0xee));
        }
    }
    return level;
}
#else
#define list_by_eights(...) 0
#define turn_by_eights(...) 0
#endif

/* The last row of an odd number is paired with itself. */
static inline void list_pair(struct scratch *s, size_t pair, const float *upper, const float *lower,
                             size_t depth)
{
    uint32_t count = s->starts[pair];
    for (size_t level = list_by_eights(s, upper, lower, depth, &count); level < depth; level++) {
        s->upper[count] = upper[level];
        s->lower[count] = lower[level];
        s->places[count] = (uint32_t)(level * STRIP);
        count += upper[level] != 0 || lower[level] != 0;
    }
    s->starts[pair + 1] = count;
}

static void list_block(struct scratch *s, const struct product *p, const struct block *at)
{
    s->starts[0] = 0;
    for (size_t row = 0; !p->transposed && row < at->rows; row += 2) {
        const float *upper = p->a + (at->row + row) * p->k + at->level;
        list_pair(s, row / 2, upper, row + 1 < at->rows ? upper + p->k : upper, at->depth);
    }
    for (size_t row = 0; p->transposed && row < at->rows; row += TILE) {
        const float *source = p->a + at->level * p->m + at->row + row;
        size_t rows = LS_MIN(TILE, at->rows - row);
        for (size_t level = turn_by_eights(s, source, p->m, rows == TILE ? at->depth : 0); level < at->depth;
             level++)
            for (size_t i = 0; i < rows; i++)
                s->turned[i][level] = source[level * p->m + i];
        for (size_t i = 0; i < rows; i += 2)
            list_pair(s, (row + i) / 2, s->turned[i], i + 1 < rows ? s->turned[i + 1] : s->turned[i],
                      at->depth);
    }
}

static inline void multiply_pair(const struct scratch *s, size_t pair, const float *strip, float *out,
                                 size_t stride, bool accumulate)
{
    unaligned *upper_out = (unaligned *)out, *lower_out = (unaligned *)(out + stride);
    vector upper[CHAINS], lower[CHAINS];
#pragma GCC unroll 4
    for (size_t chain = 0; chain < CHAINS; chain++) {
        upper[chain] = accumulate ? upper_out[chain] : (vector){ 0 };
        lower[chain] = accumulate ? lower_out[chain] : (vector){ 0 };
    }
    for (size_t i = s->starts[pair], end = s->starts[pair + 1]; i < end; i++) {
        const vector *b = (const vector *)(strip + s->places[i]);
        keep_address(b);
#pragma GCC unroll 4
        for (size_t chain = 0; chain < CHAINS; chain++) {
            vector x = b[chain];
            keep_in_register(x);
            upper[chain] = multiply_add(s->upper[i], x, upper[chain]);
            lower[chain] = multiply_add(s->lower[i], x, lower[chain]);
        }
    }
#pragma GCC unroll 4
    for (size_t chain = 0; chain < CHAINS; chain++) {
        upper_out[chain] = upper[chain];
        lower_out[chain] = lower[chain];
    }
}

/* For the last row of an odd number, and the last columns. */
static void multiply_edge(const struct scratch *s, size_t pair, const float *strip, float *out, size_t stride,
                          size_t rows, size_t width, bool accumulate)
{
    float padded[2 * STRIP] = { 0 };
    for (size_t row = 0; accumulate && row < rows; row++)
        memcpy(padded + row * STRIP, out + row * stride, width * sizeof(float));
    multiply_pair(s, pair, strip, padded, STRIP, true);
    for (size_t row = 0; row < rows; row++)
        memcpy(out + row * stride, padded + row * STRIP, width * sizeof(float));
}

static void multiply_block(const struct scratch *s, const struct product *p, const struct block *at)
{
    bool accumulate = p->accumulate || at->level > 0;
    for (size_t column = 0; column < at->width; column += STRIP) {
        const float *strip = s->packed + column * (DEPTH + 1);
        size_t width = LS_MIN(STRIP, at->width - column);
        for (size_t row = 0; row < at->rows; row += 2) {
            float *out = p->out + (at->row + row) * p->n + at->column + column;
            /* A peer may have read these lines last, and then they are slow to get. */
            for (size_t line = 0; line < STRIP && row + 5 < at->rows; line += 16) {
                __builtin_prefetch(out + 4 * p->n + line, 1);
                __builtin_prefetch(out + 5 * p->n + line, 1);
            }
            if (width == STRIP && row + 1 < at->rows)
                multiply_pair(s, row / 2, strip, out, p->n, accumulate);
            else
                multiply_edge(s, row / 2, strip, out, p->n, LS_MIN(2, at->rows - row), width, accumulate);
        }
    }
}

static void multiply(const struct product *p, void *scratch)
{
    struct block at;
    for (at.column = 0; at.column < p->n; at.column += WIDTH) {
        at.width = LS_MIN(WIDTH, p->n - at.column);
        for (at.level = 0; at.level < p->k; at.level += DEPTH) {
            at.depth = LS_MIN(DEPTH, p->k - at.level);
            pack(scratch, p, &at);
            for (at.row = 0; at.row < p->m; at.row += ROWS) {
                at.rows = LS_MIN(ROWS, p->m - at.row);
                list_block(scratch, p, &at);
                multiply_block(scratch, p, &at);
            }
        }
    }
}

const struct skipping SKIPPING = { .strip = STRIP, .fast = LANES > 1, .multiply = multiply };
