#include "worker/data/parquet/unpack.h"

#ifdef __x86_64__
#include <immintrin.h>

enum { MOST_VECTOR_WIDTH = 25 }; /* Wider numbers may span five bytes. */

/* Eight numbers fill `width` bytes. Each lane picks the four bytes that hold its number, and shifts them. */
__attribute__((target("avx2"))) static void unpack_groups(const uint8_t *packed, unsigned width,
                                                          size_t groups, uint32_t *out)
{
    int upper = (int)width / 2; /* The byte at which the fifth number starts. */
    __m256i bits =
        _mm256_mullo_epi32(_mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7), _mm256_set1_epi32((int)width));
    __m256i bytes = _mm256_sub_epi32(_mm256_srli_epi32(bits, 3),
                                     _mm256_setr_epi32(0, 0, 0, 0, upper, upper, upper, upper));
    __m256i picks = _mm256_add_epi32(_mm256_mullo_epi32(bytes, _mm256_set1_epi32(0x01010101)),
                                     _mm256_set1_epi32(0x03020100));
    __m256i shifts = _mm256_and_si256(bits, _mm256_set1_epi32(7)), mask = _mm256_set1_epi32((1 << width) - 1);
    for (size_t i = 0; i < groups; i++, packed += width) {
        __m256i halves = _mm256_loadu2_m128i((const __m128i *)(packed + upper), (const __m128i *)packed);
        __m256i numbers = _mm256_srlv_epi32(_mm256_shuffle_epi8(halves, picks), shifts);
        _mm256_storeu_si256((__m256i *)(out + 8 * i), _mm256_and_si256(numbers, mask));
    }
}
#endif

void parquet_unpack(const uint8_t *packed, unsigned width, size_t first, size_t count, uint32_t *out)
{
    size_t i = 0;
#ifdef __x86_64__
    if (width <= MOST_VECTOR_WIDTH && __builtin_cpu_supports("avx2")) {
        for (; i < count && (first + i) % 8 != 0; i++)
            out[i] = (uint32_t)parquet_unpack_one(packed, width, first + i);
        size_t groups = (count - i) / 8;
        unpack_groups(packed + (first + i) / 8 * width, width, groups, out + i);
        i += 8 * groups;
    }
#endif
    for (; i < count; i++)
        out[i] = (uint32_t)parquet_unpack_one(packed, width % 64, first + i);
}

void parquet_unpack_bytes(const uint8_t *packed, unsigned width, size_t first, size_t count, uint8_t *out)
{
    const uint64_t ones = UINT64_C(0x0101010101010101);
    size_t i = 0;
    for (; i < count && (first + i) % 8 != 0; i++)
        out[i] = (uint8_t)parquet_unpack_one(packed, width, first + i);
    for (; width == 1 && i + 8 <= count; i += 8) {
        /* Byte k keeps bit k, and the addition carries that to its top. */
        uint64_t spread = packed[(first + i) / 8] * ones & UINT64_C(0x8040201008040201);
        spread = (spread + 127 * ones) >> 7 & ones;
        memcpy(out + i, &spread, sizeof spread);
    }
    for (; i < count; i++)
        out[i] = (uint8_t)parquet_unpack_one(packed, width, first + i);
}
