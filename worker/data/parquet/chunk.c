#include "worker/data/parquet/chunk.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

/* Early versions of parquet-mr left the dictionary page's header out of a chunk's size. */
enum { SIZE_TOLERANCE = 100 };

ls_status parquet_chunk_open(struct page_source *source, const struct leaf *leaf, const struct chunk *chunk,
                             int64_t rows, struct chunk_reader *out, struct ls_error *err)
{
    *out = (struct chunk_reader){
        .source = source, .codec = chunk->codec, .entries_left = chunk->values, .values.leaf = leaf
    };
    if (chunk->encrypted)
        return ls_fail(err, LS_INVALID, "it is encrypted, which is not supported; write a plain copy");
    if (chunk->elsewhere)
        return ls_fail(err, LS_INVALID,
                       "its data lies in another file; name the data files, not their summary");
    if (chunk->physical != (int)leaf->physical)
        return ls_fail(err, LS_INVALID, "corrupt: its type is not the schema's");
    if (chunk->start < 4 || (uint64_t)chunk->start >= source->data_end ||
        (uint64_t)chunk->stored_bytes > source->data_end - (uint64_t)chunk->start)
        return ls_fail(err, LS_INVALID,
                       "corrupt or truncated: its %" PRId64 " bytes at byte %" PRId64
                       " lie outside the file's data",
                       chunk->stored_bytes, chunk->start);
    if (chunk->values < rows || (leaf->depth == 0 && chunk->values != rows))
        return ls_fail(err, LS_INVALID, "corrupt: it has %" PRId64 " values for %" PRId64 " rows",
                       chunk->values, rows);
    out->next_at = (uint64_t)chunk->start;
    out->end = out->next_at + (uint64_t)chunk->stored_bytes + SIZE_TOLERANCE;
    return parquet_codec_check(chunk->codec, 0, 0, err);
}

static ls_status load_dictionary(struct chunk_reader *reader, const struct page *page, struct ls_error *err)
{
    struct values *values = &reader->values;
    if (values->dictionary.elements)
        return ls_fail(err, LS_INVALID, "corrupt: it is a second dictionary");
    if (page->encoding != ENCODING_PLAIN && page->encoding != ENCODING_PLAIN_DICTIONARY)
        return ls_fail(err, LS_INVALID, "encoding %d is not supported for a dictionary", page->encoding);
    ls_status rc = parquet_page_body(reader->source, page, reader->codec, &values->dictionary.page, 0, err);
    return rc == LS_OK ? parquet_values_set_dictionary(values, (size_t)page->size, (size_t)page->values, err)
                       : rc;
}

/* Takes one kind of levels, from 0 to `greatest`, off the front of the page. */
static bool start_levels(const struct page *page, int encoding, size_t length, unsigned greatest,
                         struct thrift *body, struct runs *out)
{
    unsigned width = greatest ? 32 - (unsigned)__builtin_clz(greatest) : 0;
    bool first_version = page->type == PAGE_DATA, bare = first_version && encoding == ENCODING_BIT_PACKED;
    if (bare || (first_version && greatest == 0)) {
        length = ((size_t)page->values * width + 7) / 8;
    } else if (first_version) {
        uint32_t stored;
        if (encoding != ENCODING_RLE || (size_t)(body->end - body->at) < sizeof stored)
            return false;
        memcpy(&stored, body->at, sizeof stored);
        body->at += sizeof stored;
        length = stored;
    }
    if (length > (size_t)(body->end - body->at))
        return false;
    *out = bare ? parquet_runs_bare(body->at, (size_t)page->values, width)
                : parquet_runs(body->at, body->at + length, width);
    out->highest_bit_first = bare;
    body->at += length;
    return true;
}

/* Where to put the page so that its values are aligned, and can be lent as they are. For the first version of
 * pages it is a guess: that there are no gaps, so that the levels are one run. */
static size_t aligning_shift(const struct page *page, const struct leaf *leaf)
{
    size_t levels = (size_t)page->repetition_bytes + (size_t)page->definition_bytes;
    if (page->type == PAGE_DATA && leaf->present > 0) {
        levels = sizeof(uint32_t) + 1;
        for (size_t header = 2 * (size_t)page->values; header > 0; header >>= 7)
            levels++;
    }
    return -levels % 8;
}

static ls_status load_data(struct chunk_reader *reader, const struct page *page, struct ls_error *err)
{
    const struct leaf *leaf = reader->values.leaf;
    size_t shift = aligning_shift(page, leaf);
    ls_status rc = parquet_page_body(reader->source, page, reader->codec, &reader->page, shift, err);
    if (rc != LS_OK)
        return rc;
    const uint8_t *start = (uint8_t *)reader->page.data + shift;
    struct thrift body = { .at = start, .end = start + page->size };
    if (!start_levels(page, page->repetition_encoding, (size_t)page->repetition_bytes, leaf->depth, &body,
                      &reader->repetitions) ||
        !start_levels(page, page->definition_encoding, (size_t)page->definition_bytes, leaf->present, &body,
                      &reader->definitions))
        return ls_fail(err, LS_INVALID, "corrupt: its levels are malformed");
    reader->page_left = (size_t)page->values;
    return parquet_values_start(&reader->values, page->encoding, body.at, body.end, err);
}

static ls_status next_header(struct chunk_reader *reader, struct page *page, struct ls_error *err)
{
    reader->page_at = reader->next_at;
    reader->page_number++;
    ls_status rc = parquet_page_header(reader->source, reader->page_at, page, err);
    if (rc != LS_OK)
        return rc;
    reader->next_at = page->body_at + (uint64_t)page->stored_size;
    if (reader->next_at > reader->end)
        return ls_fail(err, LS_INVALID, "corrupt: it runs past the end of its column");
    return LS_OK;
}

ls_status parquet_chunk_advance(struct chunk_reader *reader, size_t *skip, struct ls_error *err)
{
    if (reader->entries_left == 0)
        return ls_fail(err, LS_INVALID, "corrupt: the column has fewer rows than its row group");
    while (reader->entries_left > 0) {
        struct page page;
        ls_status rc = next_header(reader, &page, err);
        if (rc == LS_OK && page.type == PAGE_DICTIONARY)
            rc = load_dictionary(reader, &page, err);
        if (rc != LS_OK)
            return rc;
        if (page.type != PAGE_DATA && page.type != PAGE_DATA_V2)
            continue;
        if (page.values > reader->entries_left)
            return ls_fail(err, LS_INVALID, "corrupt: it has more values than its column");
        reader->entries_left -= page.values;
        if ((size_t)page.values > *skip)
            return load_data(reader, &page, err);
        *skip -= (size_t)page.values;
    }
    return LS_OK;
}

void parquet_chunk_close(struct chunk_reader *reader)
{
    buffer_free(&reader->page);
    parquet_values_free(&reader->values);
}
