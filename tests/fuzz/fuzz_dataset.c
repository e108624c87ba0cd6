/* Any bytes give a sound dataset or an error of one line. The first byte picks the format and the columns. */
#include <math.h>
#include <string.h>
#include <unistd.h>

#include "tests/fuzz/fuzz.h"
#include "worker/data/prepare/preparation.h"

static void check(const struct dataset *set)
{
    bool sparse = set->layout == DATASET_SPARSE;
    promise(set->rows > 0);
    for (size_t row = 0; row < set->rows; row++) {
        size_t first = sparse ? set->row_starts[row] : row * set->features;
        size_t end = sparse ? set->row_starts[row + 1] : first + set->features;
        promise(isfinite(set->labels[row]));
        for (size_t i = first; set->layout != DATASET_BYTES && i < end; i++) {
            promise(isfinite(set->values[i]));
            promise(!sparse || (set->columns[i] < set->features &&
                                (i == first || set->columns[i - 1] < set->columns[i])));
        }
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const struct {
        const char *format, *fields;
    } modes[] = {
        { NULL, "{}" },  { "libsvm", "{}" },
        { "csv", "{}" }, { "csv", "{\"label\": \"y\", \"features\": [1, \"a\"]}" },
        { "idx", "{}" },
    };
    if (size == 0 || memmem(data, size, "\x89HDF", 4)) /* That parser is not ours. */
        return 0;
    size_t mode = (uint8_t)(data[0] - '0') % LS_COUNT(modes);
    char path[FUZZ_PATH_SIZE];
    int fd = fuzz_file(path, data + 1, size - 1);
    cJSON *fields = cJSON_Parse(modes[mode].fields);
    const struct spec_data spec = {
        .splits[SPLIT_TRAIN] = { path, modes[mode].format,
                                 text_equal(modes[mode].format, "idx") ? path : NULL },
        .label = json_get(fields, "label"),
        .features = json_get(fields, "features"),
    };
    const struct preparation_request request = { .data = &spec, .target = TARGET_EITHER, .threads = 1 };
    struct preparation preparation;
    struct dataset set = { 0 };
    struct ls_error err;
    if (preparation_open(&preparation, &request, &err) == LS_OK &&
        feed_load(preparation.feeds[SPLIT_TRAIN], &set, &err) == LS_OK)
        check(&set);
    else
        promise(text_starts_with(err.text, path) && !strchr(err.text, '\n'));
    preparation_close(&preparation);
    cJSON_Delete(fields);
    close(fd);
    return 0;
}
