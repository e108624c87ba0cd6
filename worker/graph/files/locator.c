#include "worker/graph/files/locator.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/memory.h"
#include "base/text.h"
#include "worker/graph/files/array_writer.h"
#include "worker/graph/files/trailer.h"

static const char confused[] = "is damaged: it confused the HDF5 library";

static ls_status start(struct locator *locator, struct ls_error *err)
{
    array_library_lock();
    ls_status rc = sandbox_start(locator_run_job, NULL, &locator->sandbox, err);
    array_library_unlock();
    if (rc != LS_OK)
        return rc;
    rc = sandbox_connect(&locator->sandbox, &locator->socket, err);
    locator->started = rc == LS_OK;
    if (rc != LS_OK)
        sandbox_stop(&locator->sandbox);
    return rc;
}

void locator_stop(struct locator *locator)
{
    if (!locator->started)
        return;
    close(locator->socket);
    sandbox_stop(&locator->sandbox);
    locator->started = false;
}

static ls_status receive_exactly(int socket, void *out, size_t length, struct ls_error *err)
{
    size_t sent = 0;
    ls_status rc = sandbox_await(socket, NULL, &sent, err);
    if (rc == LS_OK && sent != length)
        return ls_fail(err, LS_INVALID, "%s", confused);
    return rc == LS_OK ? sandbox_receive(socket, out, length, err) : rc;
}

static ls_status receive_values(int socket, struct array *array, struct ls_error *err)
{
    int fd = -1;
    char *slab = memory_new(LOCATOR_SLAB_BYTES, 1);
    uint64_t bytes = array_count(&array->form) * array_type_size(array->form.type);
    ls_status rc = array_move_to_scratch(array, &fd, err);
    size_t length = 0;
    for (uint64_t done = 0; rc == LS_OK && done < bytes; done += length) {
        rc = sandbox_await(socket, NULL, &length, err);
        if (rc == LS_OK && (length == 0 || length > LS_MIN(LOCATOR_SLAB_BYTES, bytes - done)))
            rc = ls_fail(err, LS_INVALID, "%s", confused);
        if (rc == LS_OK)
            rc = sandbox_receive(socket, slab, length, err);
        if (rc == LS_OK && (rc = array_file_write(fd, slab, length, array->offset + done, err)) != LS_OK)
            ls_error_prefix(err, "unpack it into TMPDIR");
    }
    free(slab);
    return rc;
}

/* Its bytes must fit into a file. */
static bool is_sound(const struct array_form *form)
{
    if (form->type >= ARRAY_TYPE_COUNT || form->axes > ARRAY_MOST_AXES)
        return false;
    int64_t bytes = (int64_t)array_type_size(form->type);
    for (uint32_t axis = 0; axis < form->axes; axis++)
        if (__builtin_mul_overflow(bytes, form->shape[axis], &bytes))
            return false;
    return true;
}

static ls_status receive_array(int socket, struct array *out, struct ls_error *err)
{
    struct locator_answer sent;
    ls_status rc = receive_exactly(socket, &sent, sizeof sent, err);
    if (rc != LS_OK)
        return rc;
    if (!is_sound(&sent.form))
        return ls_fail(err, LS_INVALID, "%s", confused);
    *out = (struct array){ .form = sent.form, .offset = sent.offset };
    if (sent.unpacked)
        return receive_values(socket, out, err);
    if (!sent.chunk_values)
        return LS_OK;
    uint64_t chunks = (array_count(&sent.form) - 1) / sent.chunk_values + 1;
    if (chunks > LOCATOR_MOST_CHUNKS)
        return ls_fail(err, LS_INVALID, "%s", confused);
    out->chunk_values = sent.chunk_values;
    out->chunks = memory_new(chunks, sizeof *out->chunks);
    return receive_exactly(socket, out->chunks, chunks * sizeof *out->chunks, err);
}

static ls_status ask_library(struct locator *locator, const char *path, const char *const *names,
                             size_t count, struct array *out, struct ls_error *err)
{
    struct text request = { 0 };
    text_append(&request, path, strlen(path) + 1);
    for (size_t i = 0; i < count; i++)
        text_append(&request, names[i], strlen(names[i]) + 1);
    ls_status rc = locator->started ? LS_OK : start(locator, err);
    if (rc == LS_OK)
        rc = sandbox_send(locator->socket, request.data, request.length, err);
    for (size_t i = 0; rc == LS_OK && i < count; i++)
        rc = receive_array(locator->socket, &out[i], err);
    text_free(&request);
    return rc;
}

ls_status locator_find(struct locator *locator, const struct located_file *file, const char *const *names,
                       size_t count, struct array *out, struct ls_error *err)
{
    struct trailer trailer;
    ls_status rc = trailer_read(file->fd, file->bytes, &trailer, err);
    if (rc != LS_OK)
        return rc;
    if (!trailer.entries)
        return ask_library(locator, file->path, names, count, out, err);
    for (size_t i = 0; i < count; i++)
        out[i] = trailer_find(&trailer, names[i]);
    free(trailer.entries);
    return LS_OK;
}
