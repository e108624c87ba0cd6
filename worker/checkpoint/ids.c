#include "worker/checkpoint/ids.h"

#include <stdlib.h>

#include "base/memory.h"

static ls_status write_vector(hid_t group, const char *name, hid_t type, const void *values, hsize_t count,
                              struct ls_error *err)
{
    hid_t settings = H5Pcreate(H5P_DATASET_CREATE), space = H5Screate_simple(1, &count, NULL);
    H5Pset_obj_track_times(settings, false);
    hid_t dataset = H5Dcreate2(group, name, type, space, H5P_DEFAULT, settings, H5P_DEFAULT);
    bool written = dataset >= 0 && H5Dwrite(dataset, type, H5S_ALL, H5S_ALL, H5P_DEFAULT, values) >= 0;
    ls_status rc = written ? LS_OK : hdf5_fail(err, LS_IO, "ids");
    if (H5Dclose(dataset) < 0 && rc == LS_OK)
        rc = hdf5_fail(err, LS_IO, "ids");
    H5Sclose(space);
    H5Pclose(settings);
    return rc;
}

ls_status checkpoint_write_ids(hid_t file, const struct ids *ids, struct ls_error *err)
{
    if (!ids)
        return LS_OK;
    hid_t settings = H5Pcreate(H5P_GROUP_CREATE);
    H5Pset_obj_track_times(settings, false);
    hid_t group = H5Gcreate2(file, "ids", H5P_DEFAULT, settings, H5P_DEFAULT);
    ls_status rc = group < 0 ? hdf5_fail(err, LS_IO, "ids")
                             : write_vector(group, "sides", H5T_NATIVE_UINT8, ids->sides, ids->count, err);
    if (rc == LS_OK)
        rc = write_vector(group, "ends", H5T_NATIVE_UINT64, ids->ends, ids->count, err);
    if (rc == LS_OK)
        rc = write_vector(group, "text", H5T_NATIVE_UINT8, ids->text, ids_text_bytes(ids), err);
    H5Gclose(group);
    H5Pclose(settings);
    return rc;
}

static bool read_vector(const struct hdf5_array *array, hid_t type, void *values)
{
    return H5Dread(array->id, type, H5S_ALL, H5S_ALL, H5P_DEFAULT, values) >= 0;
}

static ls_status read_ids(hid_t file, struct ids *ids, struct ls_error *err)
{
    struct hdf5_array sides = { .id = H5I_INVALID_HID }, ends = sides, text = sides;
    ls_status rc = hdf5_array_open(file, "ids/sides", &sides, err);
    if (rc == LS_OK)
        rc = hdf5_array_open(file, "ids/ends", &ends, err);
    if (rc == LS_OK)
        rc = hdf5_array_open(file, "ids/text", &text, err);
    if (rc == LS_OK && sides.count != ends.count)
        rc = ls_fail(err, LS_INVALID, "ids/sides and ids/ends differ in length");
    if (rc == LS_OK)
        rc = ids_reserve(ids, ends.count, text.count, err);
    if (rc == LS_OK && !(read_vector(&sides, H5T_NATIVE_UINT8, ids->sides) &&
                         read_vector(&ends, H5T_NATIVE_UINT64, ids->ends) &&
                         read_vector(&text, H5T_NATIVE_UINT8, ids->text)))
        rc = hdf5_fail(err, LS_INVALID, "ids");
    H5Dclose(sides.id);
    H5Dclose(ends.id);
    H5Dclose(text.id);
    return rc == LS_OK ? ids_index(ids, ends.count, text.count, err) : rc;
}

ls_status checkpoint_read_ids(hid_t file, struct ids **out, struct ls_error *err)
{
    if (H5Lexists(file, "ids", H5P_DEFAULT) <= 0)
        return LS_OK;
    *out = memory_new(1, sizeof **out);
    return read_ids(file, *out, err);
}

void checkpoint_free_ids(struct ids *ids)
{
    if (ids)
        ids_free(ids);
    free(ids);
}

ls_status checkpoint_check_factorization(const cJSON *description, const struct spec_model *model,
                                         struct ls_error *err)
{
    struct run_spec source;
    spec_read(&source, description);
    const struct spec_model *from = &source.model;
    if (spec_is_factorization(from) != spec_is_factorization(model))
        return ls_fail(err, LS_INVALID, "its model has the type %s, and this run's %s", from->type,
                       model->type);
    if (!spec_is_factorization(model))
        return LS_OK;
    if (from->dimension != model->dimension)
        return ls_fail(err, LS_INVALID, "its model.dimension is %zu, and this run's %zu", from->dimension,
                       model->dimension);
    if (from->intercept != model->intercept)
        return ls_fail(err, LS_INVALID, "its model.intercept is %s, unlike this run's",
                       from->intercept ? "true" : "false");
    if (model->non_negative && !from->non_negative)
        return ls_fail(err, LS_INVALID,
                       "it was trained without model.nonNegative, so its vectors may be negative");
    return LS_OK;
}
