#include "worker/graph/files/array.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include <xxhash.h>

#include "base/text.h"

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__,
               "arrays are read and written as they are in memory");

enum { BLOCK_VALUES = 4096 };

static struct {
    pthread_mutex_t lock;
    int fd;
    uint64_t end;
} scratch = { PTHREAD_MUTEX_INITIALIZER, -1, 0 };

size_t array_type_size(uint32_t type)
{
    return type == ARRAY_FLOAT64 || type == ARRAY_INT64 ? 8 : 4;
}

uint64_t array_count(const struct array_form *form)
{
    uint64_t count = form->type != ARRAY_ABSENT;
    for (uint32_t axis = 0; axis < form->axes; axis++)
        count *= form->shape[axis];
    return count;
}

char *array_shape_text(char out[ARRAY_SHAPE_SIZE], const struct array_form *form)
{
    int length = snprintf(out, ARRAY_SHAPE_SIZE, "[");
    for (uint32_t axis = 0; axis < form->axes; axis++)
        length += snprintf(out + length, ARRAY_SHAPE_SIZE - (size_t)length, "%s%" PRIu64, axis ? ", " : "",
                           form->shape[axis]);
    snprintf(out + length, ARRAY_SHAPE_SIZE - (size_t)length, "]");
    return out;
}

ls_status array_file_open(const char *path, int *fd, uint64_t *bytes, struct ls_error *err)
{
    struct stat info;
    int opened = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (opened < 0)
        return ls_fail(err, errno == ENOENT || errno == ENOTDIR ? LS_INVALID : LS_IO, "%m");
    if (fstat(opened, &info) != 0 || !S_ISREG(info.st_mode)) {
        close(opened);
        return ls_fail(err, LS_INVALID, "is no regular file");
    }
    *fd = opened;
    *bytes = (uint64_t)info.st_size;
    return LS_OK;
}

ls_status array_file_read(int fd, void *out, size_t length, uint64_t offset, struct ls_error *err)
{
    for (size_t done = 0; done < length;) {
        ssize_t got =
            TEMP_FAILURE_RETRY(pread(fd, (char *)out + done, length - done, (off_t)(offset + done)));
        if (got < 0 && errno != EINVAL)
            return ls_fail(err, LS_IO, "read: %m");
        if (got <= 0)
            return ls_fail(err, LS_INVALID, "is damaged or cut short: it has no byte %" PRIu64,
                           offset + done);
        done += (size_t)got;
    }
    return LS_OK;
}

ls_status array_file_write(int fd, const void *data, size_t length, uint64_t offset, struct ls_error *err)
{
    for (size_t done = 0; done < length;) {
        ssize_t put =
            TEMP_FAILURE_RETRY(pwrite(fd, (const char *)data + done, length - done, (off_t)(offset + done)));
        if (put <= 0)
            return ls_fail(err, LS_IO, "write: %m");
        done += (size_t)put;
    }
    return LS_OK;
}

static ls_status read_stored(int fd, const struct array *array, uint64_t first, size_t count, void *out,
                             struct ls_error *err)
{
    size_t size = array_type_size(array->form.type);
    uint64_t total = array_count(&array->form), per_chunk = array->chunk_values;
    if (first > total || count > total - first)
        return ls_fail(err, LS_INVALID, "has %" PRIu64 " values, not %" PRIu64, total, first + count);
    if (!per_chunk)
        return array_file_read(array->unpacked ? scratch.fd : fd, out, count * size,
                               array->offset + first * size, err);
    ls_status rc = LS_OK;
    for (size_t done = 0, part; rc == LS_OK && done < count; done += part) {
        uint64_t chunk = (first + done) / per_chunk, within = (first + done) % per_chunk;
        part = LS_MIN(count - done, per_chunk - within);
        rc = array_file_read(fd, (char *)out + done * size, part * size, array->chunks[chunk] + within * size,
                             err);
    }
    return rc;
}

union block {
    double doubles[BLOCK_VALUES];
    int32_t narrow[BLOCK_VALUES];
    int64_t wide[BLOCK_VALUES];
};

static ls_status convert_to_floats(int fd, const struct array *array, uint64_t first, size_t count,
                                   float *out, struct ls_error *err)
{
    union block block;
    uint32_t type = array->form.type;
    ls_status rc = LS_OK;
    for (size_t done = 0; rc == LS_OK && done < count; done += BLOCK_VALUES) {
        size_t part = LS_MIN(count - done, BLOCK_VALUES);
        rc = read_stored(fd, array, first + done, part, &block, err);
        for (size_t i = 0; rc == LS_OK && i < part; i++)
            out[done + i] = type == ARRAY_FLOAT64 ? (float)block.doubles[i]
                            : type == ARRAY_INT32 ? (float)block.narrow[i]
                                                  : (float)block.wide[i];
    }
    return rc;
}

ls_status array_read_floats(int fd, const struct array *array, uint64_t first, size_t count, float *out,
                            struct ls_error *err)
{
    if (array->form.type != ARRAY_FLOAT32)
        return convert_to_floats(fd, array, first, count, out, err);
    ls_status rc = read_stored(fd, array, first, count, out, err);
    if (rc == LS_OK && array->has_checksum && count == array_count(&array->form) &&
        XXH3_64bits(out, count * sizeof *out) != array->checksum)
        return ls_fail(err, LS_INVALID, "is damaged: its values do not match their checksum");
    return rc;
}

ls_status array_read_integers(int fd, const struct array *array, uint64_t first, size_t count, int64_t *out,
                              struct ls_error *err)
{
    if (array->form.type == ARRAY_INT64)
        return read_stored(fd, array, first, count, out, err);
    union block block = { 0 };
    ls_status rc = LS_OK;
    for (size_t done = 0; rc == LS_OK && done < count; done += BLOCK_VALUES) {
        size_t part = LS_MIN(count - done, BLOCK_VALUES);
        rc = read_stored(fd, array, first + done, part, &block, err);
        for (size_t i = 0; rc == LS_OK && i < part; i++)
            out[done + i] = block.narrow[i];
    }
    return rc;
}

static ls_status make_scratch(struct ls_error *err)
{
    const char *variable = getenv("TMPDIR"), *folder = variable && *variable ? variable : "/tmp";
    char *path = text_format("%s/lockstep-XXXXXX", folder);
    scratch.fd = mkostemp(path, O_CLOEXEC);
    ls_status rc = scratch.fd < 0 ? ls_fail(err, LS_IO, "unpack it into %s (TMPDIR): %m", folder) : LS_OK;
    if (rc == LS_OK)
        unlink(path);
    free(path);
    return rc;
}

static uint64_t array_bytes(const struct array *array)
{
    return array_count(&array->form) * array_type_size(array->form.type);
}

ls_status array_move_to_scratch(struct array *array, int *fd, struct ls_error *err)
{
    pthread_mutex_lock(&scratch.lock);
    ls_status rc = scratch.fd < 0 ? make_scratch(err) : LS_OK;
    if (rc == LS_OK) {
        array->unpacked = true;
        array->offset = scratch.end;
        scratch.end += array_bytes(array);
        *fd = scratch.fd;
    }
    pthread_mutex_unlock(&scratch.lock);
    return rc;
}

void array_free(struct array *array)
{
    if (array->unpacked)
        fallocate(scratch.fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, (off_t)array->offset,
                  (off_t)array_bytes(array));
    free(array->chunks);
    *array = (struct array){ 0 };
}
