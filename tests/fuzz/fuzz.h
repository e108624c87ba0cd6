/* What libFuzzer calls. A target aborts when a promise is broken. */
#pragma once

#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>

#include "base/files.h"

enum { FUZZ_PATH_SIZE = 32 };

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static inline void promise(int kept)
{
    if (!kept)
        abort();
}

/* Gives the bytes a path, until the caller closes what it returns. */
static inline int fuzz_file(char path[FUZZ_PATH_SIZE], const void *data, size_t size)
{
    int fd = memfd_create("input", 0);
    promise(fd >= 0 && file_write_all(fd, data, size));
    snprintf(path, FUZZ_PATH_SIZE, "/proc/self/fd/%d", fd);
    return fd;
}
