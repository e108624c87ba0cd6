/* A file's footer. It can be large, so only the place of each row group's entry is kept, and the entry is
 * read again when it is needed. */
#pragma once

#include "worker/data/parquet/buffer.h"
#include "worker/data/parquet/schema.h"

struct row_group {
    size_t number; /* From 1, counting empty ones too. */
    int64_t rows;
    uint64_t stored_bytes;
    uint64_t entry_at, entry_length;
};

struct footer {
    uint64_t file_size, data_end;
    struct parquet_schema *schema;
    struct row_group *groups; /* Those that have rows. */
    size_t group_count;
    size_t index_start;       /* As in table_schema. */
    bool *known_order;        /* For each chunk: its statistics follow its type's order. NULL if none do. */
    bool sorts_bytes_wrongly; /* The writer is known to compare some unsigned and decimal values wrongly. */
};

/* A string's data is NULL, and a count -1, where the file has none. */
struct statistics {
    struct string least, greatest;
    struct string legacy_least, legacy_greatest; /* By signed comparison, whatever the type. */
    int64_t nulls, nans;
};

struct chunk {
    int physical, codec;
    int64_t values, start, stored_bytes, plain_bytes;
    bool encrypted, elsewhere;
    struct statistics statistics;
};

struct chunk_list {
    struct chunk *chunks; /* [schema->chunk_count] */
    struct buffer entry;  /* What the statistics point into. */
};

/* `known` is a schema to share, or NULL. Call parquet_footer_free also after a failure. */
LS_MUST_USE ls_status parquet_footer_read(int fd, struct parquet_schema *known, struct footer *out,
                                          struct ls_error *err);
void parquet_footer_free(struct footer *footer);

/* `out` starts as { 0 }, may be used again, and must be freed also after a failure. */
LS_MUST_USE ls_status parquet_chunks_read(int fd, const struct footer *footer, const struct row_group *group,
                                          struct chunk_list *out, struct ls_error *err);
void parquet_chunks_free(struct chunk_list *list);

LS_MUST_USE ls_status parquet_read_at(int fd, uint64_t offset, void *out, size_t length,
                                      struct ls_error *err);
