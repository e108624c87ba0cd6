/* Bounds from a file's statistics. Whatever is in doubt is left out, as a wrong bound loses rows. */
#pragma once

#include <pthread.h>

#include "worker/data/parquet/footer.h"
#include "worker/data/table.h"

/* Few runs ask for bounds, and those for few columns, so they are read on demand. */
struct bounds_cache {
    pthread_mutex_t lock;
    struct table_bounds **fields; /* [field][group] */
    size_t loads;
    struct arena strings;
};

struct table_bounds parquet_bounds_get(struct bounds_cache *cache, const char *path,
                                       const struct footer *footer, size_t group, size_t field);
void parquet_bounds_free(struct bounds_cache *cache, const struct footer *footer);
