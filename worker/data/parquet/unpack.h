/* Numbers packed side by side from the lowest bit up. These load up to BUFFER_SLACK bytes past the last. */
#pragma once

#include <stddef.h>
#include <stdint.h>
#include <string.h>

/* Number `index`, for a width of 0 to 64 bits. */
static inline uint64_t parquet_unpack_one(const uint8_t *packed, unsigned width, size_t index)
{
    size_t bit = index * width;
    unsigned shift = bit % 8;
    uint64_t word;
    memcpy(&word, packed + bit / 8, sizeof word);
    word >>= shift;
    if (width + shift > 64)
        word |= (uint64_t)packed[bit / 8 + 8] << (64 - shift);
    return width < 64 ? word & ((UINT64_C(1) << width) - 1) : word;
}

/* `count` numbers from number `first` on, of up to 32 and 8 bits. */
void parquet_unpack(const uint8_t *packed, unsigned width, size_t first, size_t count, uint32_t *out);
void parquet_unpack_bytes(const uint8_t *packed, unsigned width, size_t first, size_t count, uint8_t *out);
