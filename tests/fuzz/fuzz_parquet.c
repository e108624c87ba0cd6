/* Any bytes give rows or an error that names the file, and skipping rows leads to the same ones as reading.
 */
#include <string.h>
#include <unistd.h>

#include "tests/fuzz/fuzz.h"
#include "worker/data/column_print.h"
#include "worker/data/table.h"

/* A few bytes can honestly hold billions of gaps. */
enum { MOST_PARTS = 3, MOST_FIELDS = 8, MOST_ROWS = 200, MOST_ITEMS = 1 << 12, MOST_TEXT = 1 << 20 };

/* Prints rows from `first` on, `step` at a time, and notes where row `marked` starts. False after an error.
 */
static bool print_rows(struct table_cursor *cursor, size_t first, size_t step, size_t marked, size_t *mark,
                       struct text *out, struct ls_error *err)
{
    struct rows rows = { .count = 1 };
    for (size_t at = first; at < MOST_ROWS && rows.count > 0; at += rows.count) {
        if (table_cursor_read(cursor, LS_MIN(step, MOST_ROWS - at), &rows, err) != LS_OK)
            return false;
        const uint32_t *starts = rows.count > 0 ? rows.columns->starts : NULL;
        if ((starts && starts[rows.count] - starts[0] > MOST_ITEMS) || out->length > MOST_TEXT) {
            err->text[0] = '\0';
            return false;
        }
        for (size_t row = 0; row < rows.count; row++) {
            if (at + row == marked)
                *mark = out->length;
            column_print(out, rows.columns, row);
        }
    }
    return true;
}

static void try_column(const struct table *table, size_t part, size_t field, size_t skipped)
{
    const struct table_pick pick = { .field = field };
    struct table_cursor *whole = NULL, *rest = NULL;
    struct text all = { 0 }, some = { 0 };
    struct ls_error err;
    size_t mark = SIZE_MAX, unused;
    struct table_bounds bounds = table_bounds(table, part, field);
    promise(!bounds.has_numbers || bounds.least <= bounds.greatest);
    if (table_cursor_open(table, part, &pick, 1, &whole, &err) != LS_OK ||
        !print_rows(whole, 0, 64, skipped, &mark, &all, &err)) {
        promise(!err.text[0] || text_starts_with(err.text, table_first_path(table)));
    } else if (mark != SIZE_MAX) {
        promise(table_cursor_open(table, part, &pick, 1, &rest, &err) == LS_OK);
        /* Damage may make a value depend on a page that was skipped, so this may fail, but not differ. */
        if (table_cursor_skip(rest, skipped, &err) == LS_OK &&
            print_rows(rest, skipped, 3, 0, &unused, &some, &err))
            promise(some.data && strcmp(some.data, all.data + mark) == 0);
    }
    table_cursor_close(whole);
    table_cursor_close(rest);
    text_free(&all);
    text_free(&some);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    char path[FUZZ_PATH_SIZE];
    int fd = fuzz_file(path, data, size);
    const struct table_request request = { .source = { .path = path, .format = "parquet" } };
    struct table *table = NULL;
    struct ls_error err;
    if (table_open(&request, &table, &err) == LS_OK)
        for (size_t part = 0; part < LS_MIN(table_part_count(table), MOST_PARTS); part++)
            for (size_t field = 0; field < LS_MIN(table_schema(table)->field_count, MOST_FIELDS); field++)
                try_column(table, part, field, size % 7);
    table_close(table);
    close(fd);
    return 0;
}
