#include "worker/checkpoint/mapping.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

#include "worker/checkpoint/blocks.h"

/* Sets *place, in floats, if the dataset is one aligned run of this machine's floats within the file. */
static bool locate(hid_t file, size_t file_bytes, const char *name, struct extent extent, size_t *place)
{
    struct hdf5_array array;
    if (hdf5_array_open(file, name, &array, &(struct ls_error){ 0 }) != LS_OK)
        return false;
    hid_t type = H5Dget_type(array.id);
    haddr_t offset = H5Dget_offset(array.id);
    bool plain = H5Tequal(type, H5T_NATIVE_FLOAT) > 0 && offset < file_bytes && offset % sizeof(float) == 0 &&
                 array.count <= (file_bytes - offset) / sizeof(float);
    H5Tclose(type);
    H5Dclose(array.id);
    *place = offset / sizeof(float);
    return plain && array.rank == (extent.columns ? 2 : 1) && array.shape[0] == extent.rows &&
           (!extent.columns || array.shape[1] == extent.columns);
}

static bool locate_layers(hid_t file, size_t file_bytes, struct model *model)
{
    bool found = true;
    for (size_t i = 0; i < model->layer_count && found; i++) {
        struct layer *layer = &model->layers[i];
        char weights[48], bias[48];
        snprintf(weights, sizeof weights, "layers/%zu/weights", i);
        snprintf(bias, sizeof bias, "layers/%zu/bias", i);
        found = locate(file, file_bytes, weights, (struct extent){ 0, layer->inputs, layer->outputs },
                       &layer->weights) &&
                locate(file, file_bytes, bias, (struct extent){ 0, layer->outputs, 0 }, &layer->bias);
    }
    return found;
}

bool checkpoint_map(struct checkpoint *checkpoint, hid_t file)
{
    struct model model = checkpoint->model;
    char path[PATH_MAX];
    int fd = H5Fget_name(file, path, sizeof path) > 0 ? open(path, O_RDONLY | O_CLOEXEC) : -1;
    if (fd < 0)
        return false;
    size_t bytes = (size_t)LS_MAX(lseek(fd, 0, SEEK_END), 0);
    void *mapping =
        locate_layers(file, bytes, &model) ? mmap(NULL, bytes, PROT_READ, MAP_SHARED, fd, 0) : MAP_FAILED;
    close(fd);
    if (mapping == MAP_FAILED)
        return false;
    madvise(mapping, bytes, MADV_RANDOM); /* Reading ahead would push out rows that are in use. */
    checkpoint->model = model;
    checkpoint->parameters = mapping;
    checkpoint->mapped_bytes = bytes;
    return true;
}
