#include "worker/data/parquet/pages.h"

#include <isa-l/crc.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "worker/data/parquet/footer.h"
#include "worker/data/parquet/thrift.h"

enum { READ_AHEAD = 8 << 10, MOST_HEADER_BYTES = 16 << 20, MOST_PAGE_BYTES = 1 << 30 };

/* How many bytes from `offset` on the window holds. */
static size_t held(const struct page_source *source, uint64_t offset)
{
    uint64_t end = source->window_at + source->window_length;
    return offset >= source->window_at && offset < end ? end - offset : 0;
}

static uint8_t *window_at(const struct page_source *source, uint64_t offset)
{
    return (uint8_t *)source->window.data + (offset - source->window_at);
}

/* Makes the window hold these bytes, which lie before data_end, and some more for the next header. */
static ls_status hold(struct page_source *source, uint64_t offset, size_t length, struct ls_error *err)
{
    size_t kept = held(source, offset);
    if (kept > 0 && kept >= length)
        return LS_OK;
    if (kept > 0)
        memmove(source->window.data, window_at(source, offset), kept);
    length = LS_MIN(length + READ_AHEAD, source->data_end - offset);
    source->window_at = offset;
    source->window_length = 0;
    ls_status rc = buffer_reserve(&source->window, length, err);
    if (rc == LS_OK)
        rc = parquet_read_at(source->fd, offset + kept, window_at(source, offset + kept), length - kept, err);
    if (rc == LS_OK)
        source->window_length = length;
    return rc;
}

static void read_details(struct thrift *in, const struct thrift_field *outer, struct page *out)
{
    enum { DATA = 5, DICTIONARY = 7, DATA_V2 = 8, FIELDS = 7 };
    int *const numbers[][FIELDS] = {
        [DATA] = { NULL, &out->values, &out->encoding, &out->definition_encoding, &out->repetition_encoding },
        [DICTIONARY] = { NULL, &out->values, &out->encoding },
        [DATA_V2] = { NULL, &out->values, NULL, NULL, &out->encoding, &out->definition_bytes,
                      &out->repetition_bytes },
    };
    thrift_enter(in, outer);
    for (struct thrift_field field = { 0 }; thrift_next(in, &field);) {
        if (field.id < FIELDS && numbers[outer->id][field.id])
            *numbers[outer->id][field.id] = thrift_int32(in, &field);
        else if (outer->id == DATA_V2 && field.id == 7)
            out->compressed = thrift_boolean(in, &field);
        else
            thrift_skip(in, &field);
    }
}

static void read_header(struct thrift *in, struct page *out)
{
    *out = (struct page){ .type = -1, .size = -1, .stored_size = -1, .values = -1, .compressed = true };
    int *const numbers[] = { NULL, &out->type, &out->size, &out->stored_size };
    for (struct thrift_field field = { 0 }; thrift_next(in, &field);) {
        if (field.id >= 1 && field.id <= 3) {
            *numbers[field.id] = thrift_int32(in, &field);
        } else if (field.id == 4) {
            out->checksum = (uint32_t)thrift_integer(in, &field);
            out->has_checksum = true;
        } else if (field.id == 5 || field.id == 7 || field.id == 8) {
            read_details(in, &field, out);
        } else {
            thrift_skip(in, &field);
        }
    }
}

static ls_status check_header(const struct page *page, uint64_t data_end, struct ls_error *err)
{
    bool has_values = page->type == PAGE_DATA || page->type == PAGE_DATA_V2 || page->type == PAGE_DICTIONARY;
    int64_t level_bytes = (int64_t)page->repetition_bytes + page->definition_bytes;
    if (page->type < 0 || (has_values && page->values < 0) || page->repetition_bytes < 0 ||
        page->definition_bytes < 0 || level_bytes > LS_MIN(page->size, page->stored_size))
        return ls_fail(err, LS_INVALID, "its header is corrupt");
    if ((uint64_t)page->stored_size > data_end - page->body_at)
        return ls_fail(err, LS_INVALID, "corrupt: its %d bytes run past the end of the data",
                       page->stored_size);
    if (LS_MAX(page->size, page->stored_size) > MOST_PAGE_BYTES)
        return ls_fail(err, LS_INVALID, "its %d bytes exceed the limit of 1 GiB",
                       LS_MAX(page->size, page->stored_size));
    return LS_OK;
}

ls_status parquet_page_header(struct page_source *source, uint64_t offset, struct page *out,
                              struct ls_error *err)
{
    /* Only parsing tells a header's length. */
    for (size_t wanted = 1; offset + wanted <= source->data_end && wanted <= MOST_HEADER_BYTES;) {
        ls_status rc = hold(source, offset, wanted, err);
        if (rc != LS_OK)
            return rc;
        const uint8_t *start = window_at(source, offset);
        size_t length = held(source, offset);
        struct thrift in = { .at = start, .end = start + length };
        read_header(&in, out);
        out->body_at = offset + (size_t)(in.at - start);
        if (!in.failed)
            return check_header(out, source->data_end, err);
        if (!in.ran_out || offset + length == source->data_end)
            break;
        wanted = LS_MIN(2 * length, source->data_end - offset);
    }
    return ls_fail(err, LS_INVALID, "its header is corrupt");
}

static ls_status verify(const struct page *page, const uint8_t *stored, struct ls_error *err)
{
    if (page->has_checksum && crc32_gzip_refl(0, stored, (size_t)page->stored_size) != page->checksum)
        return ls_fail(err, LS_INVALID, "corrupt: its checksum is wrong");
    return LS_OK;
}

/* Reads past the window, straight to where the bytes will be used. */
static ls_status read_uncompressed(struct page_source *source, const struct page *page, uint8_t *out,
                                   struct ls_error *err)
{
    size_t size = (size_t)page->size, kept = LS_MIN(size, held(source, page->body_at));
    if (page->stored_size != page->size)
        return ls_fail(err, LS_INVALID, "corrupt: it is not compressed, yet its two sizes differ");
    if (kept > 0)
        memcpy(out, window_at(source, page->body_at), kept);
    ls_status rc = parquet_read_at(source->fd, page->body_at + kept, out + kept, size - kept, err);
    return rc == LS_OK ? verify(page, out, err) : rc;
}

ls_status parquet_page_body(struct page_source *source, const struct page *page, int codec,
                            struct buffer *out, size_t shift, struct ls_error *err)
{
    size_t levels = (size_t)page->repetition_bytes + (size_t)page->definition_bytes; /* Never compressed. */
    size_t size = (size_t)page->size, stored_size = (size_t)page->stored_size;
    codec = page->compressed ? codec : CODEC_NONE;
    ls_status rc = parquet_codec_check(codec, stored_size - levels, size - levels, err);
    if (rc == LS_OK)
        rc = buffer_reserve(out, shift + size, err);
    if (rc != LS_OK)
        return rc;
    uint8_t *body = (uint8_t *)out->data + shift;
    if (codec == CODEC_NONE)
        return read_uncompressed(source, page, body, err);
    rc = hold(source, page->body_at, stored_size, err);
    if (rc != LS_OK)
        return rc;
    const uint8_t *stored = window_at(source, page->body_at);
    memcpy(body, stored, levels);
    rc = verify(page, stored, err);
    if (rc != LS_OK)
        return rc;
    return parquet_codec_expand(&source->codecs, codec, stored + levels, stored_size - levels, body + levels,
                                size - levels, err);
}

void parquet_source_close(struct page_source *source)
{
    if (source->fd >= 0)
        close(source->fd);
    buffer_free(&source->window);
    parquet_codecs_free(&source->codecs);
}
