/* Puts a column's rows together from its levels and values, across pages. */
#pragma once

#include "worker/data/parquet/chunk.h"

/* Of one read's rows, lists or elements. The flags are written only once there is a gap. */
struct gap_flags {
    struct buffer flags;
    size_t length; /* Those beyond it are not gaps. */
};

struct assembler {
    const struct field *field;
    struct chunk_reader chunk;
    struct lists *lists; /* NULL for a column of single values. */
    struct buffer elements, nanoseconds;
    struct gap_flags gaps;
    /* This read has `count` elements so far. Those from `filled` on await the page's next `pending` values.
     */
    size_t count, filled, pending;
};

/* Call parquet_assembler_close also after a failure. */
LS_MUST_USE ls_status parquet_assembler_open(struct page_source *source, const struct field *field,
                                             const struct leaf *leaf, const struct chunk *chunk, int64_t rows,
                                             struct assembler *out, struct ls_error *err);
/* The result lasts until the next call. After a failure, only closing is valid. */
LS_MUST_USE ls_status parquet_assembler_read(struct assembler *assembler, size_t rows, struct column *out,
                                             struct ls_error *err);
/* Decodes what it must of the rows, `step` at a time. */
LS_MUST_USE ls_status parquet_assembler_skip(struct assembler *assembler, size_t rows, size_t step,
                                             struct ls_error *err);
/* After the row group's last row: fails if the column has more. */
LS_MUST_USE ls_status parquet_assembler_check_end(const struct assembler *assembler, struct ls_error *err);
void parquet_assembler_close(struct assembler *assembler);
