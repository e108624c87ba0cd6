/* Any bytes give a whole tensor or an error of one line, both as a cell and as a .npy file. */
#include <string.h>
#include <unistd.h>

#include "tests/fuzz/fuzz.h"
#include "worker/data/column_print.h"
#include "worker/data/table.h"
#include "worker/data/tensor/tensor.h"

static void try_cell(struct string bytes)
{
    struct tensor_store store = { 0 };
    struct tensor_type type;
    struct ls_error err;
    if (tensor_decode(bytes, &type, &store, &err) == LS_OK) {
        promise(store.count == tensor_count(type.shape, type.axes));
        promise(store.value_bytes <= TENSOR_MOST_BYTES);
    } else {
        promise(!strchr(err.text, '\n'));
    }
    tensor_store_free(&store);
}

static void print_part(const struct table *table, size_t part)
{
    const struct table_pick picks[] = { { 0 }, { .field = table_schema(table)->field_count - 1 } };
    struct table_cursor *cursor = NULL;
    struct text line = { 0 };
    struct ls_error err;
    int64_t count = 0;
    ls_status rc = table_cursor_open(table, part, picks, LS_COUNT(picks), &cursor, &err);
    for (struct rows rows = { .count = 1 }; rc == LS_OK && rows.count > 0; count += (int64_t)rows.count) {
        rc = table_cursor_read(cursor, 3, &rows, &err);
        for (size_t i = 0; rc == LS_OK && i < rows.count * LS_COUNT(picks); i++)
            column_print(&line, &rows.columns[i / rows.count], i % rows.count);
    }
    promise(rc == LS_OK ? count == table_part(table, part).rows : !strchr(err.text, '\n'));
    text_free(&line);
    table_cursor_close(cursor);
}

static void try_file(struct string bytes, bool as_labels_too)
{
    char path[FUZZ_PATH_SIZE];
    int fd = fuzz_file(path, bytes.data, bytes.length);
    const struct table_request request = {
        .source = { .path = path, .format = "npy", .labels = as_labels_too ? path : NULL }
    };
    struct table *table = NULL;
    struct ls_error err;
    if (table_open(&request, &table, &err) == LS_OK && table_part_count(table) > 0)
        print_part(table, 0);
    table_close(table);
    close(fd);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct string bytes = { (const char *)data, size };
    try_cell(bytes);
    if (size > 0 && (data[0] == 0x93 || data[0] == 0x1f)) {
        try_file(bytes, false);
        try_file(bytes, true);
    }
    return 0;
}
