#include "base/heap.h"

#include <malloc.h>

#include "base/clock.h"

enum { MAPPED_FROM_BYTES = 128 << 10, TIDY_EVERY_MS = 5000 };

void heap_keep_small(void)
{
    mallopt(M_ARENA_MAX, 1);
    /* Else glibc raises this threshold after one large block, and keeps that much for good. */
    mallopt(M_MMAP_THRESHOLD, MAPPED_FROM_BYTES);
}

void heap_tidy(void)
{
    static int64_t due_ms;
    if (clock_monotonic_ms() < due_ms)
        return;
    malloc_trim(0);
    due_ms = clock_monotonic_ms() + TIDY_EVERY_MS;
}
