/* Stored values to the elements of column.h. */
#pragma once

#include "worker/data/parquet/buffer.h"
#include "worker/data/parquet/schema.h"

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "Parquet's numbers are used as they are stored");

/* What an INT96 becomes. */
struct instant {
    int64_t microseconds, nanoseconds;
};

/* From `count` values of the leaf's width, side by side. Strings point into `stored` or the arena. */
LS_MUST_USE ls_status parquet_convert(const struct leaf *leaf, const uint8_t *stored, size_t count, void *out,
                                      struct arena *arena, struct ls_error *err);
/* From one value that came with its length. */
LS_MUST_USE ls_status parquet_convert_string(const struct leaf *leaf, struct string stored, void *out,
                                             struct arena *arena, struct ls_error *err);
