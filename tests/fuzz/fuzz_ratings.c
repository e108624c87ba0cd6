/* Any bytes give ratings whose ids all have a row of weights, or an error of one line. The first byte picks
 * Cruise's matrix format, or detection. */
#include <math.h>
#include <string.h>
#include <unistd.h>

#include "tests/fuzz/fuzz.h"
#include "worker/data/prepare/preparation.h"

static void check(const struct preparation *prepared, const struct dataset *set)
{
    const struct ids *ids = prepared->plan->ids;
    size_t unseen = 0;
    promise(set->rows > 0 && set->features == ids->count);
    for (size_t row = 0; row < set->rows; row++) {
        const uint32_t *numbers = set->columns + set->row_starts[row];
        size_t count = set->row_starts[row + 1] - set->row_starts[row];
        promise(isfinite(set->labels[row]) && count <= SIDE_COUNT &&
                (!count || numbers[count - 1] < ids->count));
        promise(count < SIDE_COUNT ||
                (numbers[0] < numbers[1] && ids->sides[numbers[0]] != ids->sides[numbers[1]]));
        unseen += count < SIDE_COUNT;
    }
    promise(unseen == prepared->unseen[SPLIT_TRAIN]);
    for (size_t i = 0; i < ids->count; i++)
        promise(ids_find(ids, ids->sides[i], ids_spelling(ids, i)) == (ptrdiff_t)i);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (size == 0 || memmem(data, size, "\x89HDF", 4)) /* That parser is not ours. */
        return 0;
    char path[FUZZ_PATH_SIZE];
    int fd = fuzz_file(path, data + 1, size - 1);
    const struct spec_data spec = { .splits[SPLIT_TRAIN] = { path, data[0] % 2 ? "cruise" : NULL } };
    const struct preparation_request request = {
        .data = &spec, .target = TARGET_QUANTITY, .of_ratings = true, .threads = 1
    };
    struct preparation prepared;
    struct dataset set = { 0 };
    struct ls_error err;
    if (preparation_open(&prepared, &request, &err) == LS_OK &&
        feed_load(prepared.feeds[SPLIT_TRAIN], &set, &err) == LS_OK)
        check(&prepared, &set);
    else
        promise(text_starts_with(err.text, path) && !strchr(err.text, '\n'));
    preparation_close(&prepared);
    close(fd);
    return 0;
}
