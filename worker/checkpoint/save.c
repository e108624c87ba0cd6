#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/files.h"
#include "worker/checkpoint/checkpoint.h"
#include "worker/data/hdf5_file.h"

/* The first failure is kept, and later writes do nothing. */
struct writer {
    hid_t file;
    hid_t group_settings, dataset_settings; /* Both without timestamps. */
    ls_status rc;
    struct ls_error *err;
};

static bool check(struct writer *w, int64_t result, const char *what)
{
    if (result < 0 && w->rc == LS_OK)
        w->rc = hdf5_fail(w->err, LS_IO, what);
    return w->rc == LS_OK;
}

static void write_attribute(struct writer *w, const char *name, hid_t type, const void *value)
{
    hid_t space = H5Screate(H5S_SCALAR);
    hid_t attribute = H5Acreate2(w->file, name, type, space, H5P_DEFAULT, H5P_DEFAULT);
    if (check(w, attribute, name))
        check(w, H5Awrite(attribute, type, value), name);
    H5Aclose(attribute);
    H5Sclose(space);
}

static void write_group(struct writer *w, const char *name)
{
    hid_t group = H5Gcreate2(w->file, name, H5P_DEFAULT, w->group_settings, H5P_DEFAULT);
    check(w, group, name);
    H5Gclose(group);
}

/* With 0 rows it is a vector. */
static void write_floats(struct writer *w, const char *name, const float *values, size_t rows, size_t columns)
{
    const hsize_t shape[] = { rows, columns };
    hid_t space = H5Screate_simple(rows ? 2 : 1, rows ? shape : shape + 1, NULL);
    hid_t dataset =
        H5Dcreate2(w->file, name, H5T_IEEE_F32LE, space, H5P_DEFAULT, w->dataset_settings, H5P_DEFAULT);
    if (check(w, dataset, name))
        check(w, H5Dwrite(dataset, H5T_NATIVE_FLOAT, H5S_ALL, H5S_ALL, H5P_DEFAULT, values), name);
    check(w, H5Dclose(dataset), name);
    H5Sclose(space);
}

static void write_header(struct writer *w, const struct checkpoint *checkpoint)
{
    const int64_t version = CHECKPOINT_FORMAT_VERSION;
    char *description = json_print(checkpoint->description);
    hid_t text = H5Tcopy(H5T_C_S1);
    H5Tset_size(text, H5T_VARIABLE);
    H5Tset_cset(text, H5T_CSET_UTF8);
    write_attribute(w, "lockstep_format", H5T_NATIVE_INT64, &version);
    write_attribute(w, "step", H5T_NATIVE_INT64, &checkpoint->step);
    write_attribute(w, "spec", text, &description);
    H5Tclose(text);
    free(description);
}

static void write_model(struct writer *w, const struct checkpoint *checkpoint)
{
    if (checkpoint->classes.count)
        write_floats(w, "classes", checkpoint->classes.labels, 0, checkpoint->classes.count);
    write_group(w, "layers");
    for (size_t i = 0; i < checkpoint->model.layer_count; i++) {
        const struct layer *layer = &checkpoint->model.layers[i];
        char name[64];
        snprintf(name, sizeof name, "layers/%zu", i);
        write_group(w, name);
        snprintf(name, sizeof name, "layers/%zu/weights", i);
        write_floats(w, name, checkpoint->parameters + layer->weights, layer->inputs, layer->outputs);
        snprintf(name, sizeof name, "layers/%zu/bias", i);
        write_floats(w, name, checkpoint->parameters + layer->bias, 0, layer->outputs);
    }
}

static ls_status write_file(const struct checkpoint *checkpoint, const char *path, struct ls_error *err)
{
    struct writer w = { .err = err };
    w.rc = hdf5_create(path, &w.file, err);
    if (w.rc != LS_OK)
        return w.rc;
    w.group_settings = H5Pcreate(H5P_GROUP_CREATE);
    w.dataset_settings = H5Pcreate(H5P_DATASET_CREATE);
    H5Pset_obj_track_times(w.group_settings, false);
    H5Pset_obj_track_times(w.dataset_settings, false);
    write_header(&w, checkpoint);
    write_model(&w, checkpoint);
    H5Pclose(w.group_settings);
    H5Pclose(w.dataset_settings);
    check(&w, H5Fclose(w.file), "close");
    return w.rc;
}

ls_status checkpoint_save(const struct checkpoint *checkpoint, const char *path, struct checkpoint_file *file,
                          struct ls_error *err)
{
    char *folder = path_parent(path), *draft = text_format("%s.draft", path);
    ls_status rc = folder_make(folder, 0775, err);
    if (rc == LS_OK)
        rc = write_file(checkpoint, draft, err);
    if (rc == LS_OK)
        rc = seal_file(draft, file, err);
    if (rc == LS_OK)
        rc = file_publish_draft(draft, path, err);
    if (rc != LS_OK) {
        unlink(draft);
        rc = ls_wrap(err, LS_IO, "save the checkpoint %s", path);
    }
    free(draft);
    free(folder);
    return rc;
}
