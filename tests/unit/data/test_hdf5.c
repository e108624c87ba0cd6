#include <math.h>

#include "base/files.h"
#include "tests/unit/data/loading.h"
#include "worker/data/hdf5_file.h"

#define SHAPE(...) (const hsize_t[]){ __VA_ARGS__ }, (int)LS_COUNT(((const hsize_t[]){ __VA_ARGS__ }))

static const double counting[] = { 1, 2, 3, 4, 5, 6, 7, 8 };

static hid_t create(const char *folder)
{
    struct ls_error err;
    hid_t file = H5I_INVALID_HID;
    char *path = path_resolve(folder, "file");
    assert_ok(hdf5_create(path, &file, &err), err);
    free(path);
    return file;
}

/* Without `values`, nothing is written. */
static void add(hid_t file, const char *name, hid_t type, const hsize_t *shape, int rank, hid_t creation,
                const double *values)
{
    hid_t space = H5Screate_simple(rank, shape, NULL);
    hid_t array = H5Dcreate2(file, name, type, space, H5P_DEFAULT, creation, H5P_DEFAULT);
    require(array >= 0);
    require(!values || H5Dwrite(array, H5T_NATIVE_DOUBLE, H5S_ALL, H5S_ALL, H5P_DEFAULT, values) >= 0);
    H5Dclose(array);
    H5Sclose(space);
}

static void datasets_are_found_and_converted(void **state)
{
    hid_t file = create(*state), packed = H5Pcreate(H5P_DATASET_CREATE);
    H5Pset_chunk(packed, 3, (const hsize_t[]){ 1, 1, 2 });
    H5Pset_deflate(packed, 1);
    add(file, "pictures", H5T_STD_U8LE, SHAPE(2, 1, 2), packed, counting);
    add(file, "kind", H5T_STD_I64BE, SHAPE(2, 1), H5P_DEFAULT, counting + 4);
    H5Fclose(file);
    expect(*state, NULL, "5: #1 #2|6: #3 #4");
    char *path = path_resolve(*state, "file");
    file = H5Fopen(path, H5F_ACC_RDWR, H5P_DEFAULT);
    free(path);
    add(file, "counts", H5T_STD_U8LE, SHAPE(2, 2), H5P_DEFAULT, counting);
    add(file, "age", H5T_IEEE_F64BE, SHAPE(2), H5P_DEFAULT, counting + 6);
    add(file, "short", H5T_IEEE_F32LE, SHAPE(3), H5P_DEFAULT, counting);
    H5Pclose(packed);
    H5Fclose(file);
    expect(*state, NULL, "!name them in data.features and data.label; the file has age [2], counts [2 x 2]");
    expect(*state, "{label: kind, features: [counts]}", "5: 1 2|6: 3 4");
    expect(*state, "{label: /kind, features: [age, counts]}", "5: 7 1 2|6: 8 3 4");
    expect(*state, "{label: short, features: [age]}", "!has 3 values for the 2 rows");
    expect(*state, "{label: kind, features: [age, short]}", "!\"short\" has 3 rows");
    expect(*state, "{label: absent, features: [age]}", "!dataset \"absent\": open: ");
    expect(*state, "{label: 0}", "!not indices");
}

static void other_files_are_never_read(void **state)
{
    hid_t file = create(*state), outside = H5Pcreate(H5P_DATASET_CREATE),
          virtual = H5Pcreate(H5P_DATASET_CREATE);
    hid_t space = H5Screate_simple(1, (const hsize_t[]){ 2 }, NULL);
    add(file, "y", H5T_IEEE_F32LE, SHAPE(2), H5P_DEFAULT, counting);
    H5Lcreate_external("other", "/", file, "link", H5P_DEFAULT, H5P_DEFAULT);
    H5Lcreate_soft("/link/y", file, "soft", H5P_DEFAULT, H5P_DEFAULT);
    H5Pset_external(outside, "other", 0, 8);
    add(file, "outside", H5T_IEEE_F32LE, SHAPE(2), outside, NULL);
    H5Pset_virtual(virtual, space, "other", "y", space);
    add(file, "virtual", H5T_IEEE_F32LE, SHAPE(2), virtual, NULL);
    H5Sclose(space);
    H5Pclose(outside);
    H5Pclose(virtual);
    H5Fclose(file);
    expect(*state, "{features: [link/y]}", "!external link");
    expect(*state, "{features: [soft]}", "!external link");
    expect(*state, "{features: [outside]}", "!external storage");
    expect(*state, "{features: [virtual]}", "!virtual dataset");
}

static void bad_values_and_sizes_are_refused(void **state)
{
    hid_t file = create(*state), chunked = H5Pcreate(H5P_DATASET_CREATE);
    H5Pset_chunk(chunked, 2, (const hsize_t[]){ 1, 2 });
    add(file, "y", H5T_IEEE_F32LE, SHAPE(2), H5P_DEFAULT, counting);
    add(file, "nan", H5T_IEEE_F32LE, SHAPE(2, 2), H5P_DEFAULT, (const double[]){ 1, 2, NAN, 4 });
    add(file, "large", H5T_IEEE_F64LE, SHAPE(2), H5P_DEFAULT, (const double[]){ 1, 1e300 });
    add(file, "huge", H5T_IEEE_F32LE, SHAPE(2, 1ULL << 40), chunked, NULL);
    add(file, "holes", H5T_IEEE_F32LE, SHAPE(2, 2), chunked, NULL);
    add(file, "blank", H5T_IEEE_F32LE, SHAPE(2, 2), H5P_DEFAULT, NULL);
    add(file, "words", H5T_C_S1, SHAPE(2), H5P_DEFAULT, NULL);
    H5Pclose(chunked);
    H5Fclose(file);
    expect(*state, "{features: [nan]}",
           "!file: row [1]: column \"nan\": element 0: a value is missing or NaN");
    expect(*state, "{features: [large]}", "!row [1]: column \"large\": 1e+300 gives no finite");
    expect(*state, "{features: [huge]}", "!far more than a file");
    expect(*state, "{features: [holes]}", "!only 0 of its 2 chunks");
    expect(*state, "{features: [blank]}", "!never written");
    expect(*state, "{features: [words]}", "!holds text");
}

static void gzipped_and_truncated_files(void **state)
{
    hid_t file = create(*state);
    add(file, "X", H5T_IEEE_F32LE, SHAPE(2, 2), H5P_DEFAULT, counting);
    add(file, "y", H5T_STD_I8LE, SHAPE(2), H5P_DEFAULT, counting);
    add(file, "weights", H5T_STD_I8LE, SHAPE(2), H5P_DEFAULT, counting + 2);
    H5Fclose(file);
    struct text plain = { 0 }, packed = { 0 };
    struct ls_error err;
    char *path = path_resolve(*state, "file");
    assert_ok(file_read(path, 1 << 20, &plain, &err), err);
    add_gzip(&packed, plain.data, plain.length);
    put(*state, "file", packed.data, packed.length);
    expect(*state, NULL, "1: 1 2|2: 3 4");
    put(*state, "file", plain.data, plain.length - 1);
    expect(*state, NULL, "!truncated");
    text_free(&plain);
    text_free(&packed);
    free(path);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        scratch_test(datasets_are_found_and_converted),
        scratch_test(other_files_are_never_read),
        scratch_test(bad_values_and_sizes_are_refused),
        scratch_test(gzipped_and_truncated_files),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
