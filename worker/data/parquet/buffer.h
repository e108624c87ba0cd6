/* Memory whose size comes from a file, so that getting it may fail. Both kinds start as { 0 }. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "base/error.h"

/* Decoders load whole words, and so may look this far past a buffer's capacity. */
enum { BUFFER_SLACK = 32 };

struct buffer {
    void *data;
    size_t capacity;
};

/* Keeps the content. After success `data` is not NULL, even for no bytes. */
LS_MUST_USE ls_status buffer_reserve(struct buffer *buffer, size_t size, struct ls_error *err);
/* Leaves it empty. Its `data` may also be taken over, and released with free. */
void buffer_free(struct buffer *buffer);

/* Bytes that stay where they are until the arena is cleared. */
struct arena {
    struct arena_block *blocks;
    char *spare;
    size_t spare_length, total;
};

/* Returns NULL, with an error, when there is no room. */
LS_MUST_USE char *arena_take(struct arena *arena, size_t size, struct ls_error *err);
/* Takes the buffer's memory over, and leaves the buffer empty. */
void arena_adopt(struct arena *arena, struct buffer *buffer);
void arena_clear(struct arena *arena);
