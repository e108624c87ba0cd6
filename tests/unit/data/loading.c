#include "tests/unit/data/loading.h"

#include <zlib.h>

#include "base/memory.h"

void put(const char *folder, const char *name, const void *data, size_t length)
{
    free(scratch_file(folder, name, data, length));
}

static void describe(struct text *out, const struct dataset *set)
{
    for (size_t row = 0; row < set->rows; row++) {
        text_printf(out, "%s%g:", row ? "|" : "", set->labels[row]);
        if (set->layout == DATASET_SPARSE) {
            for (size_t i = set->row_starts[row]; i < set->row_starts[row + 1]; i++) {
                assert_true(set->columns[i] < set->features);
                text_printf(out, " %u=%g", set->columns[i], set->values[i]);
            }
            continue;
        }
        for (size_t i = row * set->features; i < (row + 1) * set->features; i++) {
            if (set->layout == DATASET_BYTES)
                text_printf(out, " #%u", set->bytes[i]);
            else
                text_printf(out, " %g", set->values[i]);
        }
    }
}

char *outcome(const char *folder, const char *fields)
{
    cJSON *given = document(fields ? fields : "{}");
    atomic_llong ticks = 0;
    cJSON *transforms = document("[{type: none}]");
    const struct spec_data data = {
        .splits[SPLIT_TRAIN] = { json_string(given, "path", "file"), json_string(given, "format", NULL),
                                 json_string(given, "labels", NULL) },
        .label = json_get(given, "label"),
        .features = json_get(given, "features"),
        .transforms = transforms,
    };
    const struct preparation_request request = {
        .data = &data,
        .folder = folder,
        .target = TARGET_QUANTITY,
        .threads = (int)json_integer(given, "threads", 2),
        .ticks = &ticks,
    };
    struct preparation preparation;
    struct dataset set = { 0 };
    struct ls_error err;
    struct text out = { 0 };
    ls_status rc = preparation_open(&preparation, &request, &err);
    if (rc == LS_OK)
        rc = feed_load(preparation.feeds[SPLIT_TRAIN], &set, &err);
    if (rc == LS_OK) {
        assert_true(ticks > 0);
        describe(&out, &set);
    } else {
        assert_int_equal(rc, LS_INVALID);
        text_printf(&out, "!%s", err.text);
    }
    preparation_close(&preparation);
    cJSON_Delete(transforms);
    cJSON_Delete(given);
    return text_release(&out);
}

void expect(const char *folder, const char *fields, const char *expected)
{
    char *got = outcome(folder, fields);
    if (*expected == '!' ? *got != '!' || !strstr(got, expected + 1) : strcmp(got, expected) != 0)
        fail_now("got \"%.300s\", expected \"%.300s\"", got, expected);
    free(got);
}

void expect_all(const char *folder, const struct example *examples, size_t count)
{
    for (const struct example *example = examples; example < examples + count; example++) {
        put(folder, "file", example->content, strlen(example->content));
        expect(folder, example->fields, example->expected);
    }
}

void add_gzip(struct text *out, const void *data, size_t length)
{
    z_stream stream = { .next_in = (Bytef *)data, .avail_in = (uInt)length };
    require(deflateInit2(&stream, 1, Z_DEFLATED, 16 + MAX_WBITS, 8, Z_DEFAULT_STRATEGY) == Z_OK);
    gz_header header = { .name = (Bytef *)"name.txt" };
    require(deflateSetHeader(&stream, &header) == Z_OK);
    stream.avail_out = (uInt)deflateBound(&stream, length);
    Bytef *packed = stream.next_out = memory_new(stream.avail_out, 1);
    require(deflate(&stream, Z_FINISH) == Z_STREAM_END);
    text_append(out, packed, stream.total_out);
    deflateEnd(&stream);
    free(packed);
}
