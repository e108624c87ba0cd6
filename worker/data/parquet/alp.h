/* The ALP encoding of floats and doubles: vectors of integers to be scaled by powers of ten, with exceptions.
 */
#pragma once

#include <stdbool.h>

#include "worker/data/parquet/buffer.h"

struct alp {
    const uint8_t *at, *end;
    size_t width, vector_size;
    size_t left;          /* In later vectors. */
    struct buffer vector; /* The current one, decoded. Kept from page to page, and freed by the caller. */
    size_t length, taken;
};

/* `width` is 4 or 8. The bytes must lie in a struct buffer. False if they are malformed. */
LS_MUST_USE bool parquet_alp_start(struct alp *alp, size_t width, const uint8_t *start, const uint8_t *end);
LS_MUST_USE ls_status parquet_alp_read(struct alp *alp, size_t count, void *out, struct ls_error *err);
