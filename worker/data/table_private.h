/* What the table_*.c files share. */
#pragma once

#include "worker/data/paths.h"
#include "worker/data/reader.h"

struct partition_value {
    struct string text; /* Owned. No data for a gap. */
    union {
        uint8_t byte;
        int64_t integer;
        double number;
    } typed;
};

struct table_file {
    const char *path;
    struct reader *reader;
    size_t first_part;
    ptrdiff_t
        *places; /* For each stored field of the table, the reader's or -1. NULL if they are the same. */
    struct partition_value *partitions;
};

struct table {
    struct table_schema schema;
    struct field
        *fields; /* The stored ones, which own their refusals, then partitions, which own their names. */
    size_t stored_count;
    struct paths paths, label_paths;
    struct table_file *files;       /* Those that are not empty. */
    const struct table_file *first; /* The first with rows, if any has. It settles the columns. */
    size_t file_count, part_count;
};

const struct table_file *table_file_of(const struct table *table, size_t part);

/* Finds types that hold every file's values. A column on which files disagree is an error, or only gets a
 * refusal if the request lists the columns that it needs. */
LS_MUST_USE ls_status table_merge_schemas(struct table *table, const struct table_request *request,
                                          struct ls_error *err);
/* The file's own description of a stored field, or NULL if all that it has for it are gaps. */
const struct field *table_stored_field(const struct table *table, const struct table_file *file,
                                       size_t field);
/* Whether values of one serve as the other's as they are. */
bool table_same_type(const struct field *a, const struct field *b);

LS_MUST_USE ls_status table_add_partitions(struct table *table, struct ls_error *err);
struct table_bounds table_partition_bounds(const struct table *table, const struct table_file *file,
                                           size_t field);
void table_free_partitions(struct table *table);
