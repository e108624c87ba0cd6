#include "worker/data/parquet/alp.h"

#include "worker/data/parquet/unpack.h"

enum { PAGE_HEADER_SIZE = 7, MOST_FLOAT_EXPONENT = 10, MOST_DOUBLE_EXPONENT = 18 };

/* The format fixes these constants and the order of the multiplications, so that all readers round alike. */
static const double powers[] = { 1e0,  1e1,  1e2,  1e3,  1e4,  1e5,  1e6,  1e7,  1e8, 1e9,
                                 1e10, 1e11, 1e12, 1e13, 1e14, 1e15, 1e16, 1e17, 1e18 };
static const double inverses[] = { 1e0,   1e-1,  1e-2,  1e-3,  1e-4,  1e-5,  1e-6,  1e-7,  1e-8, 1e-9,
                                   1e-10, 1e-11, 1e-12, 1e-13, 1e-14, 1e-15, 1e-16, 1e-17, 1e-18 };
static const float float_inverses[] = { 1e0f,  1e-1f, 1e-2f, 1e-3f, 1e-4f, 1e-5f,
                                        1e-6f, 1e-7f, 1e-8f, 1e-9f, 1e-10f };

static uint64_t load(const uint8_t *bytes, size_t length)
{
    return parquet_unpack_one(bytes, (unsigned)length * 8, 0);
}

bool parquet_alp_start(struct alp *alp, size_t width, const uint8_t *start, const uint8_t *end)
{
    *alp = (struct alp){ .at = start, .end = end, .width = width, .vector = alp->vector };
    if (start == end) /* A page of gaps may hold nothing. */
        return true;
    if (end - start < PAGE_HEADER_SIZE || start[0] != 0 || start[1] != 0 || start[2] < 3 || start[2] > 15)
        return false;
    alp->vector_size = (size_t)1 << start[2];
    alp->left = load(start + 3, 4);
    /* The vectors follow each other, so their offsets are not needed. */
    size_t skipped = PAGE_HEADER_SIZE + 4 * ((alp->left + alp->vector_size - 1) / alp->vector_size);
    alp->at += LS_MIN(skipped, (size_t)(end - start));
    return skipped <= (size_t)(end - start);
}

static bool patch_exceptions(struct alp *alp, size_t count)
{
    const uint8_t *places = alp->at, *values = places + 2 * count;
    for (size_t i = 0; i < count; i++) {
        size_t place = load(places + 2 * i, 2);
        if (place >= alp->length)
            return false;
        memcpy((char *)alp->vector.data + place * alp->width, values + i * alp->width, alp->width);
    }
    alp->at = values + count * alp->width;
    return true;
}

static bool decode_vector(struct alp *alp)
{
    size_t header_size = 5 + alp->width, room = (size_t)(alp->end - alp->at);
    if (alp->left == 0 || room < header_size)
        return false;
    bool narrow = alp->width == sizeof(float);
    unsigned exponent = alp->at[0], factor = alp->at[1], bits = alp->at[header_size - 1];
    uint64_t exceptions = load(alp->at + 2, 2), base = load(alp->at + 4, alp->width);
    alp->length = LS_MIN(alp->left, alp->vector_size);
    alp->left -= alp->length;
    alp->taken = 0;
    size_t packed_size = (alp->length * bits + 7) / 8;
    if (exponent > (narrow ? MOST_FLOAT_EXPONENT : MOST_DOUBLE_EXPONENT) || factor > exponent ||
        bits > 8 * alp->width || packed_size + exceptions * (2 + alp->width) > room - header_size)
        return false;
    const uint8_t *packed = alp->at + header_size;
    for (size_t i = 0; i < alp->length; i++) {
        uint64_t whole = base + parquet_unpack_one(packed, bits, i);
        if (narrow)
            ((float *)alp->vector.data)[i] =
                (float)(int32_t)whole * (float)powers[factor] * float_inverses[exponent];
        else
            ((double *)alp->vector.data)[i] = (double)(int64_t)whole * powers[factor] * inverses[exponent];
    }
    alp->at = packed + packed_size;
    return patch_exceptions(alp, exceptions);
}

ls_status parquet_alp_read(struct alp *alp, size_t count, void *out, struct ls_error *err)
{
    ls_status rc = buffer_reserve(&alp->vector, alp->vector_size * alp->width, err);
    for (size_t done = 0; rc == LS_OK && done < count;) {
        if (alp->taken == alp->length && !decode_vector(alp))
            return ls_fail(err, LS_INVALID, "corrupt: its ALP vectors are malformed or end too soon");
        size_t some = LS_MIN(count - done, alp->length - alp->taken);
        memcpy((char *)out + done * alp->width, (char *)alp->vector.data + alp->taken * alp->width,
               some * alp->width);
        alp->taken += some;
        done += some;
    }
    return rc;
}
