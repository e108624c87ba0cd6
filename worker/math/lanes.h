/* A vector of floats as wide as the instruction set that a file is compiled for. */
#pragma once

#include <math.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#if defined(__AVX2__)
#include <immintrin.h>
#endif

#define ALWAYS_INLINE static inline __attribute__((always_inline))

#if defined(__AVX512F__)
enum { LANES = 16 };
#elif defined(__AVX2__)
enum { LANES = 8 };
#else
enum { LANES = 4 };
#endif

typedef float lanes __attribute__((vector_size(LANES * sizeof(float))));
typedef int32_t lane_bits __attribute__((vector_size(sizeof(lanes))));
typedef uint32_t lane_words __attribute__((vector_size(sizeof(lanes))));
typedef lanes unaligned_lanes __attribute__((aligned(sizeof(float)), may_alias));

ALWAYS_INLINE lanes lanes_of(float value)
{
    return value - (lanes){ 0 };
}

ALWAYS_INLINE lanes lanes_load(const float *from)
{
    return *(const unaligned_lanes *)from;
}

ALWAYS_INLINE void lanes_store(float *to, lanes x)
{
    *(unaligned_lanes *)to = x;
}

/* `where` comes from a comparison. */
ALWAYS_INLINE lanes lanes_choose(lane_bits where, lanes yes, lanes no)
{
    return (lanes)((where & (lane_bits)yes) | (~where & (lane_bits)no));
}

ALWAYS_INLINE lanes lanes_abs(lanes x)
{
    return (lanes)((lane_bits)x & INT32_MAX);
}

/* lanes_fma is a * b + c. lanes_max and lanes_min give their second argument if either is no number. The
 * `few` functions touch only the first `count` floats, and the other lanes read as zero. */
#if defined(__AVX512F__)
#define lanes_fma _mm512_fmadd_ps
#define lanes_max _mm512_max_ps
#define lanes_min _mm512_min_ps
#define lanes_sqrt _mm512_sqrt_ps
#define lanes_sum _mm512_reduce_add_ps
#define lanes_load_few(from, count) _mm512_maskz_loadu_ps((1U << (count)) - 1, from)
#define lanes_store_few(to, x, count) _mm512_mask_storeu_ps(to, (1U << (count)) - 1, x)

#elif defined(__AVX2__)
#define lanes_fma _mm256_fmadd_ps
#define lanes_max _mm256_max_ps
#define lanes_min _mm256_min_ps
#define lanes_sqrt _mm256_sqrt_ps
#define lanes_first(count) ((__m256i)((lane_bits){ 0, 1, 2, 3, 4, 5, 6, 7 } < (int32_t)(count)))
#define lanes_load_few(from, count) _mm256_maskload_ps(from, lanes_first(count))

ALWAYS_INLINE float lanes_sum(lanes x)
{
    __m128 half = _mm256_castps256_ps128(x) + _mm256_extractf128_ps(x, 1);
    half += _mm_movehl_ps(half, half);
    return half[0] + half[1];
}

/* In pieces, because AMD's masked store takes dozens of cycles. */
ALWAYS_INLINE void lanes_store_few(float *to, lanes x, size_t count)
{
    __m128 rest = _mm256_castps256_ps128(x);
    if (count & 4) {
        _mm_storeu_ps(to, rest);
        rest = _mm256_extractf128_ps(x, 1);
    }
    if (count & 2) {
        _mm_storeu_si64(to + (count & 4), (__m128i)rest);
        rest = _mm_movehl_ps(rest, rest);
    }
    if (count & 1)
        to[count - 1] = rest[0];
}

#else
ALWAYS_INLINE lanes lanes_fma(lanes a, lanes b, lanes c)
{
    return a * b + c;
}

ALWAYS_INLINE lanes lanes_max(lanes a, lanes b)
{
    return lanes_choose(a > b, a, b);
}

ALWAYS_INLINE lanes lanes_min(lanes a, lanes b)
{
    return lanes_choose(a < b, a, b);
}

ALWAYS_INLINE lanes lanes_sqrt(lanes x)
{
    return (lanes){ sqrtf(x[0]), sqrtf(x[1]), sqrtf(x[2]), sqrtf(x[3]) };
}

ALWAYS_INLINE float lanes_sum(lanes x)
{
    return (x[0] + x[2]) + (x[1] + x[3]);
}

ALWAYS_INLINE lanes lanes_load_few(const float *from, size_t count)
{
    return (lanes){ from[0], count > 1 ? from[1] : 0, count > 2 ? from[2] : 0, 0 };
}

ALWAYS_INLINE void lanes_store_few(float *to, lanes x, size_t count)
{
    to[0] = x[0];
    if (count > 1)
        to[1] = x[1];
    if (count > 2)
        to[2] = x[2];
}
#endif

/* For arrays of any length: `left` floats remain, and at least one. */
ALWAYS_INLINE lanes lanes_read(const float *from, size_t left)
{
    return left >= LANES ? lanes_load(from) : (lanes)lanes_load_few(from, left);
}

ALWAYS_INLINE void lanes_write(float *to, lanes x, size_t left)
{
    if (left >= LANES)
        lanes_store(to, x);
    else
        lanes_store_few(to, x, left);
}
