#include "base/memory.h"
#include "collective/gang.h"

struct collective_buffer *collective_part(struct collective *c, const struct collective_buffer *buffer,
                                          size_t begin)
{
    struct buffer *part = memory_new(1, sizeof *part);
    *part = *(const struct buffer *)buffer;
    part->public.values += begin;
    part->public.capacity -= begin;
    part->first += begin;
    part->next = c->buffers;
    c->buffers = part;
    return &part->public;
}
