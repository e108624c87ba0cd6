#include "worker/graph/files/array_writer.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include <xxhash.h>

#include "base/files.h"
#include "base/memory.h"
#include "base/random.h"
#include "worker/data/hdf5_file.h"
#include "worker/graph/files/trailer.h"

enum { BLOCK_BYTES = 1 << 18 };

static pthread_mutex_t library = PTHREAD_MUTEX_INITIALIZER;

struct progress {
    uint64_t count;
    XXH3_state_t *hash; /* While it is partly written. */
};

struct array_writer {
    char *path, *draft;
    int fd;
    struct trailer trailer;
    struct progress *progress;
};

void array_library_lock(void)
{
    pthread_mutex_lock(&library);
}

void array_library_unlock(void)
{
    pthread_mutex_unlock(&library);
}

static ls_status put_attribute(hid_t object, struct root_attribute attribute, struct ls_error *err)
{
    hid_t type = attribute.text ? hdf5_text_type() : H5Tcopy(H5T_STD_I64LE), space = H5Screate(H5S_SCALAR);
    hid_t id = H5Acreate2(object, attribute.name, type, space, H5P_DEFAULT, H5P_DEFAULT);
    const void *value = attribute.text ? (const void *)&attribute.text : &attribute.number;
    ls_status rc = id < 0 || H5Awrite(id, type, value) < 0 ? hdf5_fail(err, LS_IO, attribute.name) : LS_OK;
    H5Aclose(id);
    H5Sclose(space);
    H5Tclose(type);
    return rc;
}

static ls_status lay_out_array(hid_t file, const struct array_plan *plan, struct trailer_entry *entry,
                               struct ls_error *err)
{
    hsize_t shape[ARRAY_MOST_AXES] = { plan->form.shape[0], plan->form.shape[1], plan->form.shape[2] };
    hid_t space = H5Screate_simple((int)plan->form.axes, shape, NULL);
    hid_t links = H5Pcreate(H5P_LINK_CREATE), creation = H5Pcreate(H5P_DATASET_CREATE);
    H5Pset_create_intermediate_group(links, 1);
    H5Pset_alloc_time(creation, H5D_ALLOC_TIME_EARLY);
    H5Pset_fill_time(creation, H5D_FILL_TIME_NEVER);
    H5Pset_obj_track_times(creation, false);
    hid_t id = H5Dcreate2(file, plan->name, plan->form.type == ARRAY_INT64 ? H5T_STD_I64LE : H5T_IEEE_F32LE,
                          space, links, creation, H5P_DEFAULT);
    ls_status rc = id < 0 ? hdf5_fail(err, LS_IO, plan->name) : LS_OK;
    *entry = (struct trailer_entry){ trailer_name(plan->name), plan->form, .checksum = XXH3_64bits("", 0) };
    if (rc == LS_OK && array_count(&plan->form) > 0 && (entry->offset = H5Dget_offset(id)) == HADDR_UNDEF)
        rc = hdf5_fail(err, LS_IO, plan->name);
    if (rc == LS_OK && plan->state_dict_key)
        rc = put_attribute(id, (struct root_attribute){ "state_dict_key", plan->state_dict_key, 0 }, err);
    H5Dclose(id);
    H5Pclose(creation);
    H5Pclose(links);
    H5Sclose(space);
    return rc;
}

static ls_status lay_out(struct array_writer *writer, const struct array_file_plan *plan,
                         struct ls_error *err)
{
    hid_t file;
    ls_status rc = hdf5_create(writer->draft, &file, err);
    if (rc != LS_OK)
        return rc;
    rc = put_attribute(file, (struct root_attribute){ "format_version", NULL, 1 }, err);
    if (rc == LS_OK)
        rc = put_attribute(file, (struct root_attribute){ TRAILER_ATTRIBUTE, NULL, 1 }, err);
    for (size_t i = 0; rc == LS_OK && i < plan->attribute_count; i++)
        rc = put_attribute(file, plan->attributes[i], err);
    for (size_t i = 0; rc == LS_OK && i < plan->array_count; i++)
        rc = lay_out_array(file, &plan->arrays[i], &writer->trailer.entries[i], err);
    if (H5Fclose(file) < 0 && rc == LS_OK)
        rc = hdf5_fail(err, LS_IO, "close");
    return rc;
}

ls_status array_writer_open(const char *path, const struct array_file_plan *plan, struct array_writer **out,
                            struct ls_error *err)
{
    char nonce[13];
    random_hex(nonce, sizeof nonce);
    struct array_writer *writer = memory_new(1, sizeof *writer);
    *writer = (struct array_writer){
        .path = memory_string(path),
        .draft = text_format("%s.%s.draft", path, nonce),
        .trailer = { memory_new(plan->array_count + 1, sizeof(struct trailer_entry)), plan->array_count },
        .progress = memory_new(plan->array_count + 1, sizeof *writer->progress),
    };
    array_library_lock();
    ls_status rc = lay_out(writer, plan, err);
    array_library_unlock();
    writer->fd = rc == LS_OK ? open(writer->draft, O_RDWR | O_CLOEXEC) : -1;
    off_t end = writer->fd < 0 ? -1 : lseek(writer->fd, 0, SEEK_END);
    if (rc == LS_OK && end < 0)
        rc = ls_fail(err, LS_IO, "%m");
    if (rc != LS_OK)
        return array_writer_finish(writer, ls_wrap(err, rc, "%s", path), false, err);
    writer->trailer.start = (uint64_t)end;
    *out = writer;
    return LS_OK;
}

static ls_status append(int fd, struct trailer_entry *entry, struct progress *progress, const char *values,
                        size_t count, struct ls_error *err)
{
    size_t size = array_type_size(entry->form.type), bytes = count * size;
    if (!progress->hash && (!(progress->hash = XXH3_createState()) || XXH3_64bits_reset(progress->hash)))
        return ls_fail(err, LS_RETRY, "not enough memory for a checksum");
    char block[BLOCK_BYTES];
    for (size_t done = 0; done < bytes; done += BLOCK_BYTES) {
        size_t length = LS_MIN(bytes - done, BLOCK_BYTES);
        memcpy(block, values + done, length);
        XXH3_64bits_update(progress->hash, block, length);
        ls_status rc =
            array_file_write(fd, block, length, entry->offset + progress->count * size + done, err);
        if (rc != LS_OK)
            return rc;
    }
    progress->count += count;
    if (progress->count == array_count(&entry->form)) {
        entry->checksum = XXH3_64bits_digest(progress->hash);
        XXH3_freeState(progress->hash);
        progress->hash = NULL;
    }
    return LS_OK;
}

ls_status array_writer_add(struct array_writer *writer, size_t array, const void *values, size_t count,
                           struct ls_error *err)
{
    struct trailer_entry *entry = &writer->trailer.entries[array];
    struct progress *progress = &writer->progress[array];
    if (count > array_count(&entry->form) - progress->count)
        return ls_fail(err, LS_INVALID, "%s: given more than the %" PRIu64 " values that were announced",
                       writer->path, array_count(&entry->form));
    ls_status rc = count ? append(writer->fd, entry, progress, values, count, err) : LS_OK;
    return rc == LS_OK ? rc : ls_wrap(err, rc, "%s", writer->path);
}

static ls_status publish(struct array_writer *writer, bool durable, struct ls_error *err)
{
    for (size_t i = 0; i < writer->trailer.count; i++) {
        uint64_t count = array_count(&writer->trailer.entries[i].form);
        if (writer->progress[i].count != count)
            return ls_fail(err, LS_INVALID,
                           "%s: given %" PRIu64 " of the %" PRIu64 " values that were announced",
                           writer->path, writer->progress[i].count, count);
    }
    ls_status rc = trailer_write(writer->fd, &writer->trailer, err);
    if (close(writer->fd) != 0 && rc == LS_OK)
        rc = ls_fail(err, LS_IO, "write: %m");
    writer->fd = -1;
    if (rc != LS_OK)
        return ls_wrap(err, rc, "%s", writer->path);
    if (durable)
        return file_publish_draft(writer->draft, writer->path, err);
    if (!file_rename(writer->draft, writer->path))
        return ls_fail(err, LS_IO, "write %s: %m", writer->path);
    return LS_OK;
}

ls_status array_writer_finish(struct array_writer *writer, ls_status rc, bool durable, struct ls_error *err)
{
    if (rc == LS_OK)
        rc = publish(writer, durable, err);
    if (writer->fd >= 0)
        close(writer->fd);
    if (rc != LS_OK)
        unlink(writer->draft);
    for (size_t i = 0; i < writer->trailer.count; i++)
        XXH3_freeState(writer->progress[i].hash);
    free(writer->progress);
    free(writer->trailer.entries);
    free(writer->draft);
    free(writer->path);
    free(writer);
    return rc;
}
