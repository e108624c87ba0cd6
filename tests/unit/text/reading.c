#include "tests/unit/text/reading.h"

#include "base/memory.h"
#include "worker/data/column_print.h"

static void describe_rows(const struct rows *rows, size_t width, struct text *out)
{
    for (size_t row = 0; row < rows->count; row++) {
        for (size_t i = 0; i < width; i++) {
            text_add(out, i ? "," : "|");
            column_print(out, &rows->columns[i], row);
            if (memcmp(out->data + out->length - 2, ".0", 2) == 0)
                out->data[out->length -= 2] = '\0';
        }
    }
}

static ls_status describe(const struct table *table, const cJSON *fields, struct text *out,
                          struct ls_error *err)
{
    const struct table_schema *schema = table_schema(table);
    const cJSON *picked = json_get(fields, "pick");
    size_t width = picked ? (size_t)cJSON_GetArraySize(picked) : schema->field_count;
    struct table_pick *picks = memory_new(width + 1, sizeof *picks);
    for (size_t i = 0; i < width; i++) {
        picks[i].field = picked ? (size_t)cJSON_GetArrayItem(picked, (int)i)->valueint : i;
        picks[i].as_text = json_integer(fields, "asText", -1) == (int64_t)i;
        if (schema->named)
            text_printf(out, "%s%s", i ? "," : "", schema->fields[picks[i].field].name);
    }
    ls_status rc = LS_OK;
    for (size_t part = 0; rc == LS_OK && part < table_part_count(table); part++) {
        struct table_cursor *cursor = NULL;
        struct rows rows = { .count = 1 };
        rc = table_cursor_open(table, part, picks, width, &cursor, err);
        while (rc == LS_OK && rows.count > 0 && (rc = table_cursor_read(cursor, 1000, &rows, err)) == LS_OK)
            describe_rows(&rows, width, out);
        table_cursor_close(cursor);
    }
    free(picks);
    return rc;
}

char *outcome(const char *folder, const char *fields, size_t *parts)
{
    cJSON *given = document(fields ? fields : "{}");
    const struct table_request request = { .source = { .path = json_string(given, "path", "file") },
                                           .folder = folder,
                                           .csv = json_get(given, "csv"),
                                           .label = json_get(given, "label"),
                                           .features = json_get(given, "features") };
    struct table *table = NULL;
    struct text out = { 0 };
    struct ls_error err;
    if (table_open(&request, &table, &err) != LS_OK || describe(table, given, &out, &err) != LS_OK) {
        out.length = 0;
        text_printf(&out, "!%s", err.text);
    }
    if (parts)
        *parts = table ? table_part_count(table) : 0;
    table_close(table);
    cJSON_Delete(given);
    return text_release(&out);
}

void put(const char *folder, const char *name, const void *data, size_t length)
{
    free(scratch_file(folder, name, data, length));
}

static bool matches(const char *folder, const char *fields, const char *expected)
{
    char *got = outcome(folder, fields, NULL);
    bool same = *expected == '!' ? *got == '!' && strstr(got, expected + 1) : text_equal(got, expected);
    if (!same)
        print_error("expected %.300s\n but got %.300s\n", expected, got);
    free(got);
    return same;
}

void expect(const char *folder, const char *fields, const char *expected)
{
    assert_true(matches(folder, fields, expected));
}

void expect_all(const char *folder, const struct example *examples, size_t count)
{
    size_t failures = 0;
    for (const struct example *it = examples; it < examples + count; it++) {
        put(folder, "file", it->content, strlen(it->content));
        if (!matches(folder, it->fields, it->expected)) {
            print_error("     for %s\n", it->content);
            failures++;
        }
    }
    assert_int_equal(failures, 0);
}
