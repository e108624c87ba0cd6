/* The values of a column's current page, in any encoding, as elements. Gaps are not among them. */
#pragma once

#include "worker/data/parquet/alp.h"
#include "worker/data/parquet/delta.h"
#include "worker/data/parquet/runs.h"
#include "worker/data/parquet/schema.h"

struct dictionary {
    struct buffer page, converted;
    struct arena strings;
    const void *elements; /* NULL until there is a dictionary. */
    size_t count;
};

/* Starts as zeros but for `leaf`. */
struct values {
    const struct leaf *leaf;
    struct dictionary dictionary;
    struct arena strings; /* What was read may point here, or into the page. The caller clears it. */
    ls_status (*read)(struct values *values, size_t count, void *out, struct ls_error *err);
    const uint8_t *at, *end;
    size_t stream_length, taken; /* For BYTE_STREAM_SPLIT. */
    struct runs runs;
    struct alp alp;
    struct delta numbers, prefixes;
    struct buffer previous; /* The string that the next one may share a prefix with. */
    size_t previous_length;
};

/* Decodes dictionary.page, which the caller has filled with `size` bytes. */
LS_MUST_USE ls_status parquet_values_set_dictionary(struct values *values, size_t size, size_t count,
                                                    struct ls_error *err);
/* The bytes must lie in a struct buffer. */
LS_MUST_USE ls_status parquet_values_start(struct values *values, int encoding, const uint8_t *start,
                                           const uint8_t *end, struct ls_error *err);
/* Takes the next values without a copy, where the page holds them just as elements are; else NULL. */
const void *parquet_values_borrow(struct values *values, size_t count);
void parquet_values_free(struct values *values);
