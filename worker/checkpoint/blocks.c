#include "worker/checkpoint/blocks.h"

ls_status blocks_transfer(hid_t dataset, struct extent extent, size_t first_row, size_t rows, bool writing,
                          float *values, const char *name, struct ls_error *err)
{
    const hsize_t start[H5S_MAX_RANK] = { first_row }, shape[H5S_MAX_RANK] = { rows, extent.columns };
    hid_t stored = H5Dget_space(dataset), held = H5Screate_simple(extent.columns ? 2 : 1, shape, NULL);
    bool good = H5Sselect_hyperslab(stored, H5S_SELECT_SET, start, NULL, shape, NULL) >= 0 &&
                (writing ? H5Dwrite(dataset, H5T_NATIVE_FLOAT, held, stored, H5P_DEFAULT, values)
                         : H5Dread(dataset, H5T_NATIVE_FLOAT, held, stored, H5P_DEFAULT, values)) >= 0;
    ls_status rc = good ? LS_OK : hdf5_fail(err, writing ? LS_IO : LS_INVALID, name);
    H5Sclose(held);
    H5Sclose(stored);
    return rc;
}
