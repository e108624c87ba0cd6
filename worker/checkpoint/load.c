#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "base/memory.h"
#include "worker/checkpoint/checkpoint.h"
#include "worker/data/hdf5_file.h"

static ls_status read_attribute(hid_t file, const char *name, hid_t type, void *value, struct ls_error *err)
{
    hid_t attribute = H5Aopen(file, name, H5P_DEFAULT), space = H5Aget_space(attribute);
    bool good = H5Sget_simple_extent_npoints(space) == 1 && H5Aread(attribute, type, value) >= 0;
    H5Sclose(space);
    H5Aclose(attribute);
    return good ? LS_OK
                : ls_fail(err, LS_INVALID, "damaged, or not a Lockstep checkpoint: it has no %s", name);
}

static ls_status read_description(hid_t file, cJSON **description, struct ls_error *err)
{
    char *json = NULL;
    hid_t text = H5Tcopy(H5T_C_S1);
    H5Tset_size(text, H5T_VARIABLE);
    H5Tset_cset(text, H5T_CSET_UTF8);
    ls_status rc = read_attribute(file, "spec", text, &json, err);
    if (rc == LS_OK)
        rc = json_parse(json, json ? strlen(json) : 0, description, err);
    H5free_memory(json);
    H5Tclose(text);
    return rc;
}

static ls_status read_extent(hid_t file, const char *name, size_t *extent, struct ls_error *err)
{
    struct hdf5_array array;
    ls_status rc = hdf5_array_open(file, name, &array, err);
    if (rc != LS_OK)
        return rc;
    *extent = array.rank ? array.shape[0] : 0;
    H5Dclose(array.id);
    return LS_OK;
}

static ls_status read_floats(hid_t file, const char *name, float *values, size_t count, struct ls_error *err)
{
    struct hdf5_array array;
    ls_status rc = hdf5_array_open(file, name, &array, err);
    if (rc != LS_OK)
        return rc;
    if (array.count != count)
        rc = ls_fail(err, LS_INVALID, "%s has %zu values, and its model needs %zu", name, array.count, count);
    else if (H5Dread(array.id, H5T_NATIVE_FLOAT, H5S_ALL, H5S_ALL, H5P_DEFAULT, values) < 0)
        rc = hdf5_fail(err, LS_INVALID, name);
    H5Dclose(array.id);
    return rc;
}

static ls_status read_shape(hid_t file, struct checkpoint *c, struct ls_error *err)
{
    struct run_spec spec;
    size_t features = 0;
    spec_read(&spec, c->description);
    ls_status rc = read_extent(file, "layers/0/weights", &features, err);
    if (rc == LS_OK && !spec.model.regression)
        rc = read_extent(file, "classes", &c->classes.count, err);
    if (rc == LS_OK && c->classes.count > MOST_CLASSES)
        rc = ls_fail(err, LS_INVALID, "it has over %d classes", MOST_CLASSES);
    if (rc == LS_OK && c->classes.count) {
        c->classes.labels = memory_new(c->classes.count, sizeof(float));
        rc = read_floats(file, "classes", c->classes.labels, c->classes.count, err);
    }
    return rc == LS_OK ? model_shape(&c->model, &spec.model, features, c->classes.count, err) : rc;
}

static ls_status read_parameters(hid_t file, struct checkpoint *c, struct ls_error *err)
{
    c->parameters = memory_large(c->model.parameter_count, sizeof(float), "the model", err);
    ls_status rc = c->parameters ? LS_OK : LS_RETRY;
    for (size_t i = 0; i < c->model.layer_count && rc == LS_OK; i++) {
        const struct layer *layer = &c->model.layers[i];
        char name[64];
        snprintf(name, sizeof name, "layers/%zu/weights", i);
        rc = read_floats(file, name, c->parameters + layer->weights, layer->inputs * layer->outputs, err);
        snprintf(name, sizeof name, "layers/%zu/bias", i);
        if (rc == LS_OK)
            rc = read_floats(file, name, c->parameters + layer->bias, layer->outputs, err);
    }
    return rc;
}

static ls_status read_file(hid_t file, struct checkpoint *c, struct ls_error *err)
{
    int64_t version = 0;
    ls_status rc = read_attribute(file, "lockstep_format", H5T_NATIVE_INT64, &version, err);
    if (rc == LS_OK && version > CHECKPOINT_FORMAT_VERSION)
        rc = ls_fail(err, LS_INVALID,
                     "its format is version %" PRId64 ", and this release reads up to %d: upgrade Lockstep",
                     version, CHECKPOINT_FORMAT_VERSION);
    if (rc == LS_OK)
        rc = read_attribute(file, "step", H5T_NATIVE_INT64, &c->step, err);
    if (rc == LS_OK)
        rc = read_description(file, &c->description, err);
    if (rc == LS_OK)
        rc = read_shape(file, c, err);
    if (rc == LS_OK)
        rc = read_parameters(file, c, err);
    c->model.sparse = json_bool(c->description, "sparse", false);
    return rc;
}

ls_status checkpoint_load(struct checkpoint *checkpoint, const char *path, struct ls_error *err)
{
    hid_t file;
    *checkpoint = (struct checkpoint){ 0 };
    ls_status rc = seal_check(path, err);
    if (rc == LS_OK)
        rc = hdf5_open(path, &file, err);
    if (rc == LS_OK) {
        rc = read_file(file, checkpoint, err);
        H5Fclose(file);
    }
    return rc == LS_OK ? LS_OK : ls_wrap(err, rc, "%s", path);
}
