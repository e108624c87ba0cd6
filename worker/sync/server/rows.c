#include "worker/sync/server/rows.h"

#include <string.h>

enum { PREFETCH_ROWS = 16 };

static inline void copy_each(struct rows rows, size_t width, float *out, const uint32_t *places)
{
    for (size_t i = 0; i < rows.count; i++) {
        if (i + PREFETCH_ROWS < rows.count)
            __builtin_prefetch(rows_at(&rows, i + PREFETCH_ROWS));
        memcpy(out + (places ? places[i] : i) * width, rows_at(&rows, i), width * sizeof *out);
    }
}

void rows_copy(const struct rows *rows, float *out, const uint32_t *places)
{
    if (rows->width == 1) /* The weights of a linear model: the copy becomes one instruction. */
        copy_each(*rows, 1, out, places);
    else
        copy_each(*rows, rows->width, out, places);
}
