/* Decompression of pages. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "base/error.h"

/* Numbered as in the format. */
enum codec {
    CODEC_NONE,
    CODEC_SNAPPY,
    CODEC_GZIP,
    CODEC_LZO,
    CODEC_BROTLI,
    CODEC_LZ4,
    CODEC_ZSTD,
    CODEC_LZ4_RAW
};

/* Working memory that the libraries keep between pages. Starts as { 0 }. */
struct codecs {
    struct ZSTD_DCtx_s *zstd;
    struct inflate_state *gzip;
};

/* Refuses a codec that we lack, or sizes that it cannot have produced, before memory is spent on them. */
LS_MUST_USE ls_status parquet_codec_check(int codec, size_t stored_size, size_t size, struct ls_error *err);
/* For a codec that passed the check, other than CODEC_NONE. Fails unless exactly `size` bytes result. */
LS_MUST_USE ls_status parquet_codec_expand(struct codecs *codecs, int codec, const uint8_t *stored,
                                           size_t stored_size, uint8_t *out, size_t size,
                                           struct ls_error *err);
void parquet_codecs_free(struct codecs *codecs);
