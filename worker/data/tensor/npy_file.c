#include "worker/data/tensor/npy_file.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/memory.h"

enum { GZIP_BEST_RATIO = 1032, MOST_INFLATED_BYTES = 1 << 30 };

static ls_status check_gzipped(const struct npy_file *file, struct ls_error *err)
{
    if (file->header.data_bytes / GZIP_BEST_RATIO > file->stored_bytes)
        return ls_fail(err, LS_INVALID, "it is truncated: its header states an array of %zu bytes",
                       file->header.data_bytes);
    if (file->header.fortran_order && file->header.data_bytes > MOST_INFLATED_BYTES)
        return ls_fail(err, LS_INVALID,
                       "a gzipped array in Fortran order may have %d MiB; unpack it with gunzip",
                       MOST_INFLATED_BYTES >> 20);
    return LS_OK;
}

ls_status npy_file_describe(const struct input *in, struct npy_file *out, struct ls_error *err)
{
    struct stat info;
    if (fstat(in->fd, &info) != 0)
        return ls_fail(err, LS_IO, "%m");
    *out = (struct npy_file){ .path = in->path,
                              .stored_bytes = (uint64_t)info.st_size,
                              .gzipped = in->gzip != NULL };
    struct string head = { in->head, in->head_length };
    ls_status rc = npy_parse_header(head, &out->header, err);
    if (rc != LS_OK)
        return rc;
    const struct tensor_type *type = &out->header.type;
    if (type->axes == 0)
        return ls_fail(err, LS_INVALID, "it holds a single value, and no rows");
    out->rows = type->shape[0];
    out->row_items = tensor_count(type->shape + 1, type->axes - 1);
    out->row_bytes = out->row_items * out->header.item_size;
    rc = npy_check_size(&out->header, 1, err);
    if (rc != LS_OK)
        return rc;
    if (out->row_bytes == 0)
        return ls_fail(err, LS_INVALID, "the array's rows have no values");
    return out->gzipped ? check_gzipped(out, err) : npy_check_length(&out->header, out->stored_bytes, err);
}

static ls_status read_plain(struct npy_stream *stream, size_t offset, char *out, size_t size,
                            struct ls_error *err)
{
    for (size_t done = 0; done < size;) {
        ssize_t got =
            TEMP_FAILURE_RETRY(pread(stream->in->fd, out + done, size - done, (off_t)(offset + done)));
        if (got <= 0)
            return got ? ls_fail(err, LS_IO, "%m")
                       : npy_check_length(&stream->file->header, offset + done, err);
        done += (size_t)got;
    }
    input_tick(stream->in);
    return LS_OK;
}

static ls_status read_gzipped(struct npy_stream *stream, size_t offset, char *out, size_t size,
                              struct ls_error *err)
{
    const struct npy_header *header = &stream->file->header;
    char skipped[16 << 10];
    ls_status rc = LS_OK;
    size_t got = 1;
    for (; rc == LS_OK && got > 0 && stream->position < offset; stream->position += got)
        rc = input_read(stream->in, skipped, LS_MIN(offset - stream->position, sizeof skipped), &got, err);
    if (rc == LS_OK)
        rc = input_read(stream->in, out, size, &got, err);
    if (rc != LS_OK)
        return rc;
    stream->position += got;
    if (got == size && stream->position < header->data_offset + header->data_bytes)
        return LS_OK;
    rc = input_read(stream->in, skipped, 1, &got, err); /* This reaches gzip's checksum. */
    return rc == LS_OK ? npy_check_length(header, stream->position + got, err) : rc;
}

static ls_status read_data(struct npy_stream *stream, size_t offset, char *out, size_t size,
                           struct ls_error *err)
{
    if (!stream->whole)
        return (stream->in->gzip ? read_gzipped : read_plain)(
            stream, stream->file->header.data_offset + offset, out, size, err);
    memcpy(out, stream->whole + offset, size);
    return LS_OK;
}

static bool is_in_strips(const struct npy_file *file)
{
    return file->header.fortran_order && file->row_items > 1;
}

static ls_status open_stream(struct npy_stream *stream, struct ls_error *err)
{
    const struct npy_header *header = &stream->file->header;
    ls_status rc = input_open(stream->file->path, stream->ticks, &stream->in, err);
    if (rc != LS_OK || !stream->in->gzip || !is_in_strips(stream->file))
        return rc;
    if (!(stream->whole = memory_large(header->data_bytes, 1, "the array", err)))
        return LS_RETRY;
    return read_gzipped(stream, header->data_offset, stream->whole, header->data_bytes, err);
}

static ls_status make_room(struct npy_stream *stream, size_t count, struct ls_error *err)
{
    size_t bytes = count * stream->file->row_bytes;
    if (count <= stream->row_room)
        return LS_OK;
    free(stream->rows);
    stream->rows = memory_large(is_in_strips(stream->file) ? 2 : 1, bytes, "the rows", err);
    stream->row_room = stream->rows ? count : 0;
    stream->strips = stream->rows ? stream->rows + bytes : NULL;
    return stream->rows ? LS_OK : LS_RETRY;
}

ls_status npy_stream_read(struct npy_stream *stream, size_t first, size_t count, struct ls_error *err)
{
    const struct npy_file *file = stream->file;
    ls_status rc = stream->in ? LS_OK : open_stream(stream, err);
    if (rc == LS_OK)
        rc = make_room(stream, count, err);
    if (rc != LS_OK)
        return rc;
    if (!is_in_strips(file))
        return read_data(stream, first * file->row_bytes, stream->rows, count * file->row_bytes, err);
    size_t size = file->header.item_size;
    for (size_t i = 0; rc == LS_OK && i < file->row_items; i++)
        rc = read_data(stream, (i * file->rows + first) * size, stream->strips + i * count * size,
                       count * size, err);
    struct tensor_type block = file->header.type;
    block.shape[0] = count;
    if (rc == LS_OK)
        npy_transpose(stream->rows, stream->strips, block.shape, block.axes, size);
    return rc;
}

void npy_stream_close(struct npy_stream *stream)
{
    input_close(stream->in);
    free(stream->rows);
    free(stream->whole);
}
