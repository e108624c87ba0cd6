/* A zip archive of one .npy member. Its sizes are taken from the central directory, since a writer that
 * cannot seek leaves them out of the member's own header. */
#include <stdlib.h>
#include <string.h>

#define ZLIB_CONST
#include <zlib.h>

#include "base/memory.h"
#include "worker/data/tensor/tensor.h"

enum { MEMBER_HEADER_BYTES = 30, ENTRY_BYTES = 46, END_BYTES = 22 };
enum { METHOD_STORED = 0, METHOD_DEFLATE = 8, FLAG_ENCRYPTED = 1, DEFLATE_BEST_RATIO = 1032 };

struct member {
    struct string packed;
    size_t size, method, checksum;
};

static size_t number_at(const char *bytes, size_t size)
{
    size_t value = 0;
    while (size-- > 0)
        value = value << 8 | (uint8_t)bytes[size];
    return value;
}

bool tensor_is_npz(struct string bytes)
{
    if (bytes.length < MEMBER_HEADER_BYTES || memcmp(bytes.data, "PK\3\4", 4) != 0)
        return false;
    size_t name_end = MEMBER_HEADER_BYTES + number_at(bytes.data + 26, 2);
    return name_end <= bytes.length && memcmp(bytes.data + name_end - 4, ".npy", 4) == 0;
}

static ls_status corrupt(const char *how, struct ls_error *err)
{
    return ls_fail(err, LS_INVALID, "the .npz archive is %s", how);
}

static ls_status find_member(struct string bytes, struct member *member, struct ls_error *err)
{
    const char *end = bytes.data + bytes.length - END_BYTES;
    if (memcmp(end, "PK\5\6", 4) != 0)
        return corrupt("truncated", err);
    size_t arrays = number_at(end + 10, 2), directory = number_at(end + 16, 4);
    if (arrays != 1)
        return ls_fail(err, LS_INVALID, "the .npz archive holds %zu arrays, and a cell may hold one", arrays);
    if (directory + ENTRY_BYTES > bytes.length || memcmp(bytes.data + directory, "PK\1\2", 4) != 0)
        return corrupt("corrupt: its directory is missing", err);
    const char *entry = bytes.data + directory;
    size_t start = MEMBER_HEADER_BYTES + number_at(bytes.data + 26, 2) + number_at(bytes.data + 28, 2);
    size_t packed = number_at(entry + 20, 4);
    *member = (struct member){ .size = number_at(entry + 24, 4),
                               .method = number_at(entry + 10, 2),
                               .checksum = number_at(entry + 16, 4) };
    if (number_at(entry + 8, 2) & FLAG_ENCRYPTED)
        return corrupt("encrypted", err);
    if (member->method != METHOD_STORED && member->method != METHOD_DEFLATE)
        return corrupt("compressed with a method other than deflate", err);
    if (member->size > TENSOR_MOST_BYTES)
        return ls_fail(err, LS_INVALID, "the .npz array is over the limit of %d MiB",
                       TENSOR_MOST_BYTES >> 20);
    if (start + packed > directory ||
        member->size > packed * (member->method == METHOD_DEFLATE ? DEFLATE_BEST_RATIO : 1))
        return corrupt("corrupt: its sizes are wrong", err);
    member->packed = (struct string){ bytes.data + start, packed };
    return LS_OK;
}

static bool inflate_member(const struct member *member, char *out)
{
    z_stream stream = { .next_in = (const Bytef *)member->packed.data,
                        .avail_in = (uInt)member->packed.length,
                        .next_out = (Bytef *)out,
                        .avail_out = (uInt)member->size };
    bool whole = inflateInit2(&stream, -MAX_WBITS) == Z_OK && inflate(&stream, Z_FINISH) == Z_STREAM_END &&
                 stream.avail_out == 0;
    inflateEnd(&stream);
    return whole;
}

ls_status tensor_decode_npz(struct string bytes, struct tensor_type *type, struct tensor_store *store,
                            struct ls_error *err)
{
    struct member member;
    ls_status rc = find_member(bytes, &member, err);
    if (rc != LS_OK)
        return rc;
    struct string array = { member.packed.data, member.size };
    char *inflated = NULL;
    if (member.method == METHOD_DEFLATE) {
        if (!(array.data = inflated = memory_large(member.size, 1, "a tensor", err)))
            return LS_RETRY;
        if (!inflate_member(&member, inflated))
            rc = corrupt("corrupt: it does not inflate", err);
    }
    if (rc == LS_OK && crc32_z(0, (const Bytef *)array.data, array.length) != member.checksum)
        rc = corrupt("corrupt: its checksum is wrong", err);
    if (rc == LS_OK)
        rc = tensor_decode_npy(array, type, store, err);
    if (rc == LS_OK)
        memcpy(type->stored, "npz", 3);
    free(inflated);
    return rc;
}
