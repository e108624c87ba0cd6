#include "base/memory.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void *checked(void *block)
{
    if (block)
        return block;
    fputs("lockstep: out of memory\n", stderr);
    abort();
}

void *memory_new(size_t count, size_t size)
{
    return checked(calloc(count ? count : 1, size));
}

void *memory_resize(void *block, size_t count, size_t size)
{
    return checked(reallocarray(block, count ? count : 1, size));
}

char *memory_string(const char *text)
{
    return checked(strdup(text));
}

void *memory_large(size_t count, size_t size, const char *what, struct ls_error *err)
{
    void *block = calloc(count ? count : 1, size);
    if (!block)
        ls_error_set(err, "not enough memory for %s (%.0f MiB)", what,
                     (double)count * (double)size / (1 << 20));
    return block;
}
