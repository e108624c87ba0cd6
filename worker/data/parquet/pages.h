/* The pages of a column chunk: their headers, checksums and bytes. */
#pragma once

#include "worker/data/column.h"
#include "worker/data/parquet/buffer.h"
#include "worker/data/parquet/codec.h"

/* Both numbered as in the format. */
enum page_type { PAGE_DATA, PAGE_INDEX, PAGE_DICTIONARY, PAGE_DATA_V2 };
enum encoding {
    ENCODING_PLAIN,
    ENCODING_PLAIN_DICTIONARY = 2,
    ENCODING_RLE,
    ENCODING_BIT_PACKED,
    ENCODING_DELTA,
    ENCODING_DELTA_LENGTH,
    ENCODING_DELTA_BYTES,
    ENCODING_DICTIONARY,
    ENCODING_SPLIT,
    ENCODING_ALP,
};

/* What all the columns of a cursor share, so that each keeps only its expanded page. */
struct page_source {
    int fd;
    uint64_t data_end;
    struct buffer window; /* The file's bytes from window_at on. */
    uint64_t window_at;
    size_t window_length;
    struct codecs codecs;
};

struct page {
    int type, size, stored_size;
    int values, encoding;                         /* Gaps and empty lists count as values. */
    int repetition_encoding, definition_encoding; /* For PAGE_DATA. */
    int repetition_bytes, definition_bytes;       /* For PAGE_DATA_V2. */
    bool compressed, has_checksum;
    uint32_t checksum;
    uint64_t body_at;
};

LS_MUST_USE ls_status parquet_page_header(struct page_source *source, uint64_t offset, struct page *out,
                                          struct ls_error *err);
/* Puts the page's `size` bytes at `shift` in the buffer. */
LS_MUST_USE ls_status parquet_page_body(struct page_source *source, const struct page *page, int codec,
                                        struct buffer *out, size_t shift, struct ls_error *err);
void parquet_source_close(struct page_source *source);
