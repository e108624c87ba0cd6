/* Runs in the sandbox's child. That ends with the first failure, so nothing is released after one. */
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "base/memory.h"
#include "worker/data/hdf5_file.h"
#include "worker/graph/files/locator.h"
#include "worker/graph/files/trailer.h"

static ls_status check_version(hid_t file, struct ls_error *err)
{
    double version = 0;
    hid_t attribute = H5Aopen(file, "format_version", H5P_DEFAULT);
    if (attribute < 0)
        return ls_fail(err, LS_INVALID, "has no attribute format_version, which must be 1");
    hid_t space = H5Aget_space(attribute);
    if (H5Sget_simple_extent_npoints(space) != 1 || H5Aread(attribute, H5T_NATIVE_DOUBLE, &version) < 0)
        return ls_fail(err, LS_INVALID, "its attribute format_version must be the number 1");
    H5Sclose(space);
    H5Aclose(attribute);
    return version == 1 ? LS_OK
                        : ls_fail(err, LS_INVALID, "has format_version %g, and only 1 is known", version);
}

static ls_status check_end(hid_t file, const char *path, struct ls_error *err)
{
    haddr_t end = 0;
    struct stat info;
    if (H5Aexists(file, TRAILER_ATTRIBUTE) > 0 && H5Fget_eoa(file, &end) >= 0 && stat(path, &info) == 0 &&
        (haddr_t)info.st_size > end)
        return ls_fail(err, LS_INVALID, "is damaged or cut short: it does not end with its checksums");
    return LS_OK;
}

/* A path that leaves the file counts as present, for hdf5_array_open to refuse. */
static ls_status is_present(hid_t file, char *name, bool *present, struct ls_error *err)
{
    for (char *slash = name;; *slash++ = '/') {
        H5L_info_t link;
        slash = strchr(slash, '/');
        if (slash)
            *slash = '\0';
        htri_t exists = H5Lexists(file, name, H5P_DEFAULT);
        if (exists < 0 || (exists && H5Lget_info(file, name, &link, H5P_DEFAULT) < 0))
            return hdf5_fail(err, LS_INVALID, name);
        *present = exists;
        if (!slash || !exists || link.type != H5L_TYPE_HARD) {
            if (slash)
                *slash = '/';
            return LS_OK;
        }
    }
}

static hid_t library_type(uint32_t type)
{
    const hid_t types[] = { [ARRAY_FLOAT32] = H5T_IEEE_F32LE,
                            [ARRAY_FLOAT64] = H5T_IEEE_F64LE,
                            [ARRAY_INT32] = H5T_STD_I32LE,
                            [ARRAY_INT64] = H5T_STD_I64LE };
    return types[type];
}

static void choose_type(hid_t dataset, struct locator_answer *array)
{
    hid_t stored = H5Dget_type(dataset);
    uint32_t type = ARRAY_FLOAT32;
    while (type < ARRAY_TYPE_COUNT && H5Tequal(stored, library_type(type)) <= 0)
        type++;
    array->unpacked = type == ARRAY_TYPE_COUNT;
    array->form.type = !array->unpacked                    ? type
                       : H5Tget_class(stored) == H5T_FLOAT ? ARRAY_FLOAT32
                                                           : ARRAY_INT64;
    H5Tclose(stored);
}

/* False unless they are few, unfiltered, and whole rows. The library takes quadratic time to list them. */
static bool find_chunks(const struct hdf5_array *source, hid_t creation, struct locator_answer *array,
                        uint64_t *offsets, size_t *count)
{
    hsize_t chunk[H5S_MAX_RANK], at[H5S_MAX_RANK] = { 0 };
    if (H5Pget_nfilters(creation) != 0 || H5Pget_chunk(creation, H5S_MAX_RANK, chunk) != source->rank ||
        (source->shape[0] - 1) / chunk[0] >= LOCATOR_MOST_CHUNKS)
        return false;
    for (int axis = 1; axis < source->rank; axis++)
        if (chunk[axis] != source->shape[axis])
            return false;
    uint64_t values = source->count / source->shape[0] * chunk[0];
    size_t found = 0;
    for (; at[0] < source->shape[0]; at[0] += chunk[0]) {
        haddr_t offset = HADDR_UNDEF;
        hsize_t bytes = 0;
        if (H5Dget_chunk_info_by_coord(source->id, at, NULL, &offset, &bytes) < 0 || offset == HADDR_UNDEF ||
            bytes != values * array_type_size(array->form.type))
            return false;
        offsets[found++] = offset;
    }
    array->chunk_values = values;
    *count = found;
    return true;
}

/* Versions of the library differ on whether a chunk's offset counts a user block. */
static bool has_user_block(hid_t file)
{
    hsize_t bytes = 0;
    hid_t creation = H5Fget_create_plist(file);
    H5Pget_userblock(creation, &bytes);
    H5Pclose(creation);
    return bytes > 0;
}

static ls_status send_values(int socket, const struct hdf5_array *source, uint32_t type, struct ls_error *err)
{
    hsize_t start[H5S_MAX_RANK] = { 0 }, extent[H5S_MAX_RANK];
    size_t row_bytes = source->count / source->shape[0] * array_type_size(type);
    /* Whole chunks at a time, so that each is inflated once. */
    size_t rows = LS_MAX(LOCATOR_SLAB_BYTES / row_bytes / source->chunk_rows, 1) * source->chunk_rows;
    char *slab = memory_large(LS_MIN(rows, source->shape[0]), row_bytes, "its chunks", err);
    if (!slab)
        return LS_INVALID;
    memcpy(extent, source->shape, sizeof extent);
    ls_status rc = LS_OK;
    for (; rc == LS_OK && start[0] < source->shape[0]; start[0] += rows) {
        extent[0] = LS_MIN(rows, source->shape[0] - start[0]);
        hid_t from = H5Dget_space(source->id), to = H5Screate_simple(source->rank, extent, NULL);
        if (H5Sselect_hyperslab(from, H5S_SELECT_SET, start, NULL, extent, NULL) < 0 ||
            H5Dread(source->id, library_type(type), to, from, H5P_DEFAULT, slab) < 0)
            rc = hdf5_fail(err, LS_INVALID, "read");
        for (size_t done = 0, bytes = extent[0] * row_bytes; rc == LS_OK && done < bytes;
             done += LOCATOR_SLAB_BYTES)
            rc = sandbox_send(socket, slab + done, LS_MIN(bytes - done, LOCATOR_SLAB_BYTES), err);
        H5Sclose(from);
        H5Sclose(to);
    }
    free(slab);
    return rc;
}

static ls_status send_array(int socket, hid_t file, const struct hdf5_array *source, struct ls_error *err)
{
    if (source->rank < 1 || source->rank > ARRAY_MOST_AXES)
        return ls_fail(err, LS_INVALID, "has %d axes", source->rank);
    struct locator_answer array = { .form.axes = (uint32_t)source->rank };
    for (int axis = 0; axis < source->rank; axis++)
        array.form.shape[axis] = source->shape[axis];
    choose_type(source->id, &array);
    uint64_t offsets[LOCATOR_MOST_CHUNKS];
    size_t chunks = 0;
    hid_t creation = H5Dget_create_plist(source->id);
    if (source->count == 0)
        array.unpacked = false;
    else if (!array.unpacked && H5Pget_layout(creation) == H5D_CHUNKED)
        array.unpacked = has_user_block(file) || !find_chunks(source, creation, &array, offsets, &chunks);
    else if (!array.unpacked)
        array.unpacked = (array.offset = H5Dget_offset(source->id)) == HADDR_UNDEF ||
                         H5Dget_storage_size(source->id) != source->count * array_type_size(array.form.type);
    H5Pclose(creation);
    ls_status rc = sandbox_send(socket, &array, sizeof array, err);
    if (rc == LS_OK && chunks)
        return sandbox_send(socket, offsets, chunks * sizeof *offsets, err);
    return rc == LS_OK && array.unpacked ? send_values(socket, source, array.form.type, err) : rc;
}

static ls_status answer_name(int socket, hid_t file, char *name, struct ls_error *err)
{
    bool present = false;
    struct hdf5_array source;
    ls_status rc = is_present(file, name, &present, err);
    if (rc == LS_OK && !present)
        return sandbox_send(socket, &(struct locator_answer){ 0 }, sizeof(struct locator_answer), err);
    if (rc == LS_OK)
        rc = hdf5_array_open(file, name, &source, err);
    if (rc != LS_OK)
        return rc;
    rc = send_array(socket, file, &source, err);
    H5Dclose(source.id);
    return rc == LS_OK ? rc : ls_wrap(err, rc, "dataset \"%s\"", name);
}

static ls_status answer(int socket, char *request, size_t length, struct ls_error *err)
{
    hid_t file;
    ls_status rc = hdf5_open(request, &file, err);
    if (rc != LS_OK)
        return rc;
    rc = check_version(file, err);
    if (rc == LS_OK)
        rc = check_end(file, request, err);
    for (char *name = strchr(request, '\0') + 1; rc == LS_OK && name < request + length;
         name += strlen(name) + 1)
        rc = answer_name(socket, file, name, err);
    if (rc != LS_OK)
        return hdf5_verdict(rc, err);
    H5Fclose(file);
    return LS_OK;
}

ls_status locator_run_job(const void *context, int socket, struct ls_error *err)
{
    (void)context;
    ls_status rc = LS_OK;
    size_t length = 0;
    while (rc == LS_OK && (rc = sandbox_await(socket, NULL, &length, err)) == LS_OK) {
        char *request = memory_new(length + 1, 1);
        rc = sandbox_receive(socket, request, length, err);
        if (rc == LS_OK)
            rc = answer(socket, request, length, err);
        free(request);
    }
    return rc;
}
