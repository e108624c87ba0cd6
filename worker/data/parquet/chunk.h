/* Goes through a column chunk's pages, and readies the decoders of each. */
#pragma once

#include "worker/data/parquet/footer.h"
#include "worker/data/parquet/pages.h"
#include "worker/data/parquet/values.h"

/* An entry is a value, a gap or an empty list: whatever has levels. */
struct chunk_reader {
    struct page_source *source;
    int codec;
    uint64_t page_at, next_at, end;
    size_t page_number;   /* From 1, the dictionary included. */
    int64_t entries_left; /* In later pages. */
    size_t page_left;     /* Entries whose levels the caller has yet to take. */
    struct buffer page;
    struct runs repetitions, definitions;
    struct values values;
};

/* Call parquet_chunk_close also after a failure. */
LS_MUST_USE ls_status parquet_chunk_open(struct page_source *source, const struct leaf *leaf,
                                         const struct chunk *chunk, int64_t rows, struct chunk_reader *out,
                                         struct ls_error *err);
/* Moves to the next page that has entries. First it passes over whole pages, unread, while they fit in *skip,
 * and takes their entries off that. After skipping there may be no page left, and page_left is then 0. */
LS_MUST_USE ls_status parquet_chunk_advance(struct chunk_reader *reader, size_t *skip, struct ls_error *err);
void parquet_chunk_close(struct chunk_reader *reader);
