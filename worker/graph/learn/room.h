/* Lays arrays out in one allocation. A first pass without a base only measures. */
#pragma once

#include <stddef.h>

enum { ROOM_ALIGNMENT = 64 };

struct room {
    char *base;
    size_t used;
};

static inline void *room_take(struct room *room, size_t count, size_t size)
{
    void *place = room->base ? room->base + room->used : NULL;
    room->used += (count * size + ROOM_ALIGNMENT - 1) / ROOM_ALIGNMENT * ROOM_ALIGNMENT;
    return place;
}

static inline size_t parts_of(size_t count, size_t part)
{
    return (count + part - 1) / part;
}
