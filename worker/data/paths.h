/* The files that a source's path stands for. */
#pragma once

#include <stddef.h>

#include "base/error.h"

enum { PATHS_MOST_FILES = 1000000 };

struct paths {
    char **items;
    size_t count;
};

/* Expands a file, a folder or a glob, relative to `folder`, into at least one file, sorted by bytes.
 * `out` starts as { 0 } and needs paths_free also after a failure. */
LS_MUST_USE ls_status paths_expand(const char *folder, const char *path, struct paths *out,
                                   struct ls_error *err);
void paths_free(struct paths *paths);
