/* What libFuzzer calls. A target aborts when a promise is broken. */
#pragma once

#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static inline void promise(int kept)
{
    if (!kept)
        abort();
}
