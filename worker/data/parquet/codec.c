#include "worker/data/parquet/codec.h"

#include <brotli/decode.h>
#include <isa-l/igzip_lib.h>
#include <lz4.h>
#include <snappy-c.h>
#include <stdbool.h>
#include <stdlib.h>
#include <zstd.h>

#include "base/memory.h"

struct job {
    struct codecs *codecs;
    const uint8_t *in;
    size_t in_size;
    uint8_t *out;
    size_t size;
};

static bool expand_snappy(struct job job)
{
    size_t got = job.size;
    return snappy_uncompress((const char *)job.in, job.in_size, (char *)job.out, &got) == SNAPPY_OK &&
           got == job.size;
}

/* A page may hold several members, and some writers use zlib's wrapper. */
static bool expand_gzip(struct job job)
{
    if (!job.codecs->gzip)
        job.codecs->gzip = memory_new(1, sizeof *job.codecs->gzip);
    struct inflate_state *state = job.codecs->gzip;
    do {
        isal_inflate_init(state);
        state->crc_flag = job.in[0] == 0x1f ? ISAL_GZIP : ISAL_ZLIB;
        state->next_in = (uint8_t *)job.in;
        state->avail_in = (uint32_t)job.in_size;
        state->next_out = job.out;
        state->avail_out = (uint32_t)job.size;
        if (isal_inflate(state) != ISAL_DECOMP_OK || state->block_state != ISAL_BLOCK_FINISH)
            return false;
        job = (struct job){ job.codecs, state->next_in, state->avail_in, state->next_out, state->avail_out };
    } while (job.size > 0 && job.in_size > 0);
    return job.size == 0;
}

static bool expand_brotli(struct job job)
{
    size_t got = job.size;
    return BrotliDecoderDecompress(job.in_size, job.in, &got, job.out) == BROTLI_DECODER_RESULT_SUCCESS &&
           got == job.size;
}

static bool expand_zstd(struct job job)
{
    if (!job.codecs->zstd)
        job.codecs->zstd = ZSTD_createDCtx();
    return job.codecs->zstd &&
           ZSTD_decompressDCtx(job.codecs->zstd, job.out, job.size, job.in, job.in_size) == job.size;
}

static bool expand_lz4_raw(struct job job)
{
    return LZ4_decompress_safe((const char *)job.in, (char *)job.out, (int)job.in_size, (int)job.size) ==
           (int)job.size;
}

static size_t take_big_endian(struct job *job)
{
    const uint8_t *in = job->in;
    job->in += 4;
    job->in_size -= 4;
    return (size_t)in[0] << 24 | (size_t)in[1] << 16 | (size_t)in[2] << 8 | in[3];
}

/* Hadoop's frames: an expanded size, then blocks that add up to it, each after its stored size. */
static bool expand_lz4_hadoop(struct job job)
{
    for (size_t frame_left = 0; job.in_size >= 4;) {
        size_t length = take_big_endian(&job);
        if (length > (frame_left ? job.in_size : job.size))
            return false;
        if (frame_left == 0) {
            frame_left = length;
            continue;
        }
        int got = LZ4_decompress_safe((const char *)job.in, (char *)job.out, (int)length, (int)frame_left);
        if (got < 0)
            return false;
        job = (struct job){ job.codecs, job.in + length, job.in_size - length, job.out + got,
                            job.size - (size_t)got };
        frame_left -= (size_t)got;
    }
    return job.size == 0 && job.in_size == 0;
}

/* Writers have put both layouts under this one number. */
static bool expand_lz4(struct job job)
{
    return expand_lz4_hadoop(job) || expand_lz4_raw(job);
}

static const struct {
    const char *name;
    bool (*expand)(struct job job);
    size_t most_ratio;
} methods[] = {
    [CODEC_NONE] = { "uncompressed", NULL, 1 },       [CODEC_SNAPPY] = { "Snappy", expand_snappy, 22 },
    [CODEC_GZIP] = { "gzip", expand_gzip, 1032 },     [CODEC_BROTLI] = { "Brotli", expand_brotli, 1 << 23 },
    [CODEC_LZ4] = { "LZ4", expand_lz4, 255 },         [CODEC_ZSTD] = { "Zstandard", expand_zstd, 1 << 15 },
    [CODEC_LZ4_RAW] = { "LZ4", expand_lz4_raw, 255 },
};

ls_status parquet_codec_check(int codec, size_t stored_size, size_t size, struct ls_error *err)
{
    if (codec == CODEC_LZO)
        return ls_fail(err, LS_INVALID,
                       "LZO compression is not supported; write the file with Snappy or zstd");
    if (codec < 0 || (size_t)codec >= LS_COUNT(methods))
        return ls_fail(err, LS_INVALID, "compression codec %d is not supported", codec);
    if (size > stored_size * methods[codec].most_ratio)
        return ls_fail(err, LS_INVALID, "corrupt: %zu bytes of %s data cannot hold %zu", stored_size,
                       methods[codec].name, size);
    return LS_OK;
}

ls_status parquet_codec_expand(struct codecs *codecs, int codec, const uint8_t *stored, size_t stored_size,
                               uint8_t *out, size_t size, struct ls_error *err)
{
    if (size == 0 || methods[codec].expand((struct job){ codecs, stored, stored_size, out, size }))
        return LS_OK;
    return ls_fail(err, LS_INVALID, "its %s data is corrupt", methods[codec].name);
}

void parquet_codecs_free(struct codecs *codecs)
{
    ZSTD_freeDCtx(codecs->zstd);
    free(codecs->gzip);
}
