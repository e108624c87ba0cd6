/* A choice of rows in an array, so that they are copied only to where they are used. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct rows {
    const float *base;
    const uint32_t *places; /* NULL for the first `count`. */
    size_t count, width, stride;
};

static inline const float *rows_at(const struct rows *rows, size_t i)
{
    return rows->base + (rows->places ? rows->places[i] : i) * rows->stride;
}

/* Whether handling each row where it lies costs less than packing them. */
static inline bool rows_are_wide(const struct rows *rows)
{
    return rows->width >= 256;
}

/* Row i goes to row places[i] of `out`, or to row i without `places`. `out` has no gaps. */
void rows_copy(const struct rows *rows, float *out, const uint32_t *places);
