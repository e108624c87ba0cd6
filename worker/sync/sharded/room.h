/* Arrays that are filled anew in each step, and grow to the largest. */
#pragma once

#include <stdlib.h>

#include "base/memory.h"

/* `block` if it holds `count` elements, or else a zeroed one in its place. NULL if there is no room. */
static inline void *room_for(void *block, size_t *capacity, size_t count, size_t size, struct ls_error *err)
{
    if (block && count <= *capacity)
        return block;
    free(block);
    *capacity = count + count / 4 + 1;
    return memory_large(*capacity, size, "a batch's part of the model", err);
}
