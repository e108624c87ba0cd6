/* Lays arrays out in one allocation. A first pass without a base only measures. */
#pragma once

#include <stddef.h>

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/asan_interface.h>
#endif

enum { ROOM_ALIGNMENT = 64 };

struct room {
    char *base;
    size_t used;
};

static inline size_t parts_of(size_t count, size_t part)
{
    return (count + part - 1) / part;
}

/* A gap follows each array, in which AddressSanitizer sees an overrun. */
static inline void *room_take(struct room *room, size_t count, size_t size)
{
    char *place = room->base ? room->base + room->used : NULL;
    size_t bytes = (parts_of(count * size, ROOM_ALIGNMENT) + 1) * ROOM_ALIGNMENT;
#ifdef __SANITIZE_ADDRESS__
    if (place)
        ASAN_POISON_MEMORY_REGION(place + count * size, bytes - count * size);
#endif
    room->used += bytes;
    return place;
}
