#include <inttypes.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/files.h"
#include "base/memory.h"
#include "worker/graph/files/locator.h"
#include "worker/graph/files/stamp.h"

enum { VALUES, SUMS, ARRAYS };
static const char *const array_names[ARRAYS] = { "embeddings", SUMS_GROUP "embeddings" };

/* Another program's file, whose arrays took a child process to find. They are kept for good. */
struct remembered {
    struct stat identity;
    struct array arrays[ARRAYS];
    struct remembered *next;
};

static struct remembered *memory;
static pthread_mutex_t memory_lock = PTHREAD_MUTEX_INITIALIZER;

static bool recall(const struct stat *file, struct array arrays[ARRAYS])
{
    pthread_mutex_lock(&memory_lock);
    const struct remembered *known = memory;
    while (known && !(known->identity.st_ino == file->st_ino && known->identity.st_dev == file->st_dev &&
                      known->identity.st_size == file->st_size &&
                      known->identity.st_mtim.tv_sec == file->st_mtim.tv_sec &&
                      known->identity.st_mtim.tv_nsec == file->st_mtim.tv_nsec))
        known = known->next;
    if (known)
        memcpy(arrays, known->arrays, sizeof known->arrays);
    pthread_mutex_unlock(&memory_lock);
    return known;
}

static void remember(const struct stat *file, const struct array arrays[ARRAYS])
{
    struct remembered *known = memory_new(1, sizeof *known);
    pthread_mutex_lock(&memory_lock);
    *known = (struct remembered){ *file, { arrays[VALUES], arrays[SUMS] }, memory };
    memory = known;
    pthread_mutex_unlock(&memory_lock);
}

/* The arrays need no freeing. */
static ls_status locate(const struct located_file *file, struct array arrays[ARRAYS], struct ls_error *err)
{
    struct stat identity;
    if (fstat(file->fd, &identity) != 0)
        return ls_fail(err, LS_IO, "%m");
    if (recall(&identity, arrays))
        return LS_OK;
    struct locator locator = { 0 };
    ls_status rc = locator_find(&locator, file, array_names, ARRAYS, arrays, err);
    if (rc == LS_OK && locator.started)
        remember(&identity, arrays);
    locator_stop(&locator);
    for (int i = 0; rc != LS_OK && i < ARRAYS; i++)
        array_free(&arrays[i]);
    return rc;
}

static ls_status check_forms(const struct array arrays[ARRAYS], size_t dimension, struct ls_error *err)
{
    const struct array_form *form = &arrays[VALUES].form, *sums = &arrays[SUMS].form;
    char shape[ARRAY_SHAPE_SIZE];
    if (form->type == ARRAY_ABSENT)
        return ls_fail(err, LS_INVALID, "has no dataset \"embeddings\"");
    if (form->axes != 2 || form->shape[0] > UINT32_MAX)
        return ls_fail(err, LS_INVALID, "dataset \"embeddings\" has the shape %s, not a row for each entity",
                       array_shape_text(shape, form));
    if (form->shape[1] != dimension)
        return ls_fail(err, LS_INVALID,
                       "dataset \"embeddings\" has the dimension %" PRIu64 ", but the model has %zu",
                       form->shape[1], dimension);
    if (sums->type != ARRAY_ABSENT && (sums->axes != 1 || sums->shape[0] != form->shape[0]))
        return ls_fail(err, LS_INVALID, "dataset \"%s\" has the shape %s, but there are %" PRIu64 " vectors",
                       array_names[SUMS], array_shape_text(shape, sums), form->shape[0]);
    return LS_OK;
}

/* On success the caller closes file->fd. */
static ls_status open_file(struct located_file *file, size_t dimension, struct array arrays[ARRAYS],
                           struct ls_error *err)
{
    ls_status rc = array_file_open(file->path, &file->fd, &file->bytes, err);
    if (rc != LS_OK)
        return ls_wrap(err, rc, "%s", file->path);
    rc = locate(file, arrays, err);
    if (rc == LS_OK)
        rc = check_forms(arrays, dimension, err);
    if (rc == LS_OK)
        return rc;
    close(file->fd);
    return ls_wrap(err, rc, "%s", file->path);
}

ls_status embeddings_count(const char *path, size_t dimension, uint32_t *rows, struct ls_error *err)
{
    struct located_file file = { .path = path };
    struct array arrays[ARRAYS] = { 0 };
    ls_status rc = open_file(&file, dimension, arrays, err);
    if (rc == LS_OK) {
        *rows = (uint32_t)arrays[VALUES].form.shape[0];
        close(file.fd);
    }
    return rc;
}

ls_status embeddings_read(const char *path, size_t rows, size_t dimension, size_t first,
                          struct embeddings *out, struct ls_error *err)
{
    if (rows == 0 && out->count == 0 && !file_exists(path))
        return LS_OK;
    struct located_file file = { .path = path };
    struct array arrays[ARRAYS] = { 0 };
    ls_status rc = open_file(&file, dimension, arrays, err);
    if (rc != LS_OK)
        return rc;
    if (arrays[VALUES].form.shape[0] != rows)
        rc = ls_fail(err, LS_INVALID, "has %" PRIu64 " vectors, but its partition has %zu entities",
                     arrays[VALUES].form.shape[0], rows);
    if (rc == LS_OK)
        rc = array_read_floats(file.fd, &arrays[VALUES], first * dimension, out->count * dimension,
                               out->values, err);
    if (rc == LS_OK && out->squares && arrays[SUMS].form.type != ARRAY_ABSENT)
        rc = array_read_floats(file.fd, &arrays[SUMS], first, out->count, out->squares, err);
    else if (rc == LS_OK && out->squares)
        memset(out->squares, 0, out->count * sizeof *out->squares);
    close(file.fd);
    return rc == LS_OK ? rc : ls_wrap(err, rc, "%s", path);
}

ls_status embeddings_write(const char *path, const struct embeddings *embeddings, size_t dimension,
                           const struct graph_stamp *stamp, bool durable, struct ls_error *err)
{
    const struct array_plan arrays[ARRAYS] = {
        { array_names[VALUES], { ARRAY_FLOAT32, 2, { embeddings->count, dimension } }, NULL },
        { array_names[SUMS], { ARRAY_FLOAT32, 1, { embeddings->count } }, NULL },
    };
    struct array_writer *writer;
    ls_status rc = stamp_open_writer(path, stamp, arrays, embeddings->squares ? ARRAYS : SUMS, &writer, err);
    if (rc != LS_OK)
        return rc;
    rc = array_writer_add(writer, VALUES, embeddings->values, embeddings->count * dimension, err);
    if (rc == LS_OK && embeddings->squares)
        rc = array_writer_add(writer, SUMS, embeddings->squares, embeddings->count, err);
    return array_writer_finish(writer, rc, durable, err);
}
