/* Files built into a program by lockstep_embed in CMake. A table ends with a NULL name. */
#pragma once

#include <stddef.h>

struct embedded_file {
    const char *name;
    const char *data; /* Followed by a NUL. */
    size_t length;
};
