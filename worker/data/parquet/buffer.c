#include "worker/data/parquet/buffer.h"

#include <stdlib.h>

#include "base/memory.h"

enum { BLOCK_SIZE = 16 << 10, ARENA_MOST_BYTES = 1 << 30 };

struct arena_block {
    struct arena_block *next;
    void *data;
};

ls_status buffer_reserve(struct buffer *buffer, size_t size, struct ls_error *err)
{
    if (buffer->data && size <= buffer->capacity)
        return LS_OK;
    size_t capacity = LS_MAX(size, buffer->capacity + buffer->capacity / 4);
    void *data = realloc(buffer->data, capacity + BUFFER_SLACK);
    if (!data)
        return ls_fail(err, LS_IO, "no memory for %zu bytes", capacity);
    *buffer = (struct buffer){ data, capacity };
    return LS_OK;
}

char *arena_take(struct arena *arena, size_t size, struct ls_error *err)
{
    if (!arena->spare || size > arena->spare_length) {
        if (arena->total + size > ARENA_MOST_BYTES) {
            ls_error_set(err, "the strings of one batch of rows exceed the limit of 1 GiB");
            return NULL;
        }
        struct buffer block = { 0 };
        if (buffer_reserve(&block, LS_MAX(size, BLOCK_SIZE), err) != LS_OK)
            return NULL;
        arena->spare = block.data;
        arena->spare_length = block.capacity;
        arena_adopt(arena, &block);
    }
    char *taken = arena->spare;
    arena->spare += size;
    arena->spare_length -= size;
    return taken;
}

void arena_adopt(struct arena *arena, struct buffer *buffer)
{
    struct arena_block *block = memory_new(1, sizeof *block);
    *block = (struct arena_block){ arena->blocks, buffer->data };
    arena->blocks = block;
    arena->total += buffer->capacity;
    *buffer = (struct buffer){ 0 };
}

void arena_clear(struct arena *arena)
{
    for (struct arena_block *block = arena->blocks, *next; block; block = next) {
        next = block->next;
        free(block->data);
        free(block);
    }
    *arena = (struct arena){ 0 };
}
