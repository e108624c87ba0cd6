/* What the table_*.c files share. */
#pragma once

#include "worker/data/paths.h"
#include "worker/data/reader.h"

struct table_file {
    const char *path;
    struct reader *reader;
    size_t first_part;
};

struct table {
    struct table_schema schema;
    struct paths paths, label_paths;
    struct table_file *files; /* Those that are not empty. */
    size_t file_count, part_count;
};

const struct table_file *table_file_of(const struct table *table, size_t part);
