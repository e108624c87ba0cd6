/* Any bytes give CSV or JSON Lines rows, or an error of one line. Where tiny ranges can all be read, they
 * give the rows that one range gives. The first byte picks the reader and its settings. */
#include <string.h>
#include <unistd.h>

#include "tests/fuzz/fuzz.h"
#include "worker/data/column_print.h"
#include "worker/data/text/csv.h"
#include "worker/data/text/jsonl.h"

static ls_status print_rows(const struct reader *reader, size_t parts, struct text *out, struct ls_error *err)
{
    struct table_pick picks[16];
    size_t count = 0;
    for (size_t i = 0; i < reader->schema.field_count && count < LS_COUNT(picks); i++)
        if (!reader->schema.fields[i].refusal)
            picks[count++] = (struct table_pick){ i, i == 3 };
    ls_status rc = LS_OK;
    for (size_t part = 0; rc == LS_OK && part < parts; part++) {
        struct reader_cursor *cursor = NULL;
        struct rows rows = { .count = 1 };
        rc = reader->ops->cursor_open(reader, part, picks, count, &cursor, err);
        while (rc == LS_OK && rows.count && (rc = reader->ops->cursor_read(cursor, 3, &rows, err)) == LS_OK)
            for (size_t cell = 0; cell < rows.count * count; cell++)
                column_print(out, &rows.columns[cell % count], cell / count);
        if (cursor)
            reader->ops->cursor_close(cursor);
    }
    return rc;
}

static ls_status compare_cuts(struct reader *reader, struct ls_error *err)
{
    struct ranges *file =
        reader->ops == &reader_csv ? &((struct csv *)reader)->file : &((struct jsonl *)reader)->file;
    struct text whole = { 0 }, cut = { 0 };
    ls_status rc = print_rows(reader, 1, &whole, err);
    file->range_bytes = file->size / 3 + 1;
    ranges_skip_head(file, file->head_lines, file->head_bytes);
    if (rc == LS_OK && (rc = print_rows(reader, file->count, &cut, err)) == LS_OK)
        promise(whole.length == cut.length && (!cut.length || memcmp(whole.data, cut.data, cut.length) == 0));
    text_free(&whole);
    text_free(&cut);
    return rc;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const char *const settings[] = {
        "{}", "{}", "{\"separator\": \",\", \"header\": false}",
        "{\"types\": {\"a\": \"text\"}, \"missing\": [\"-1\"]}",
        "{\"skipRows\": 1, \"headerRows\": 2, \"decimal\": \",\", \"dates\": \"dayFirst\"}"
    };
    if (size < 2)
        return 0;
    size_t mode = (uint8_t)(data[0] - '0') % LS_COUNT(settings);
    const struct reader_ops *ops = mode % 2 ? &reader_jsonl : &reader_csv;
    char path[FUZZ_PATH_SIZE];
    int fd = fuzz_file(path, data + 1, size - 1);
    cJSON *csv = cJSON_Parse(settings[mode]);
    struct reader_request request = { .table = &(struct table_request){ .csv = csv } };
    struct reader *reader = NULL;
    struct ls_error err;
    ls_status rc = input_open(path, NULL, &request.in, &err);
    if (rc == LS_OK) {
        ops->recognise(request.in);
        rc = ops->open(&request, &reader, &err);
    }
    if (rc == LS_OK) {
        struct reader *later = NULL; /* The same file again, as a source's second. */
        request.first = reader;
        if (reader->part_count > 0 && ops->open(&request, &later, &err) == LS_OK)
            ops->close(later);
        rc = reader->part_count > 0 ? compare_cuts(reader, &err) : LS_OK;
        ops->close(reader);
    }
    promise(rc == LS_OK || (rc == LS_INVALID && !strchr(err.text, '\n')));
    input_close(request.in);
    cJSON_Delete(csv);
    close(fd);
    return 0;
}
