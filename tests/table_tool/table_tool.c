/* What the commands do not show of a table:
 *   table_tool bounds PATH       a JSON line for each part, with each column's bounds
 *   table_tool read PATH STEP N  each part's rows after its first N, as JSON arrays, read STEP at a time
 *   table_tool count PATH STEP   decodes all rows, and prints their number, for profiling */
#include <stdio.h>
#include <stdlib.h>

#include "base/memory.h"
#include "worker/data/column_print.h"
#include "worker/data/table.h"

static void add_hex(struct text *line, const char *key, struct string string)
{
    text_printf(line, ",\"%s\":\"", key);
    for (size_t i = 0; i < string.length; i++)
        text_printf(line, "%02x", (uint8_t)string.data[i]);
    text_add(line, "\"");
}

static void print_bounds(const struct table *table, size_t part)
{
    struct text line = { 0 };
    for (size_t i = 0; i < table_schema(table)->field_count; i++) {
        struct table_bounds bounds = table_bounds(table, part, i);
        text_printf(&line, "%s{\"no_gaps\":%d,\"only_gaps\":%d", i ? "," : "", bounds.no_gaps,
                    bounds.only_gaps);
        if (bounds.has_numbers)
            text_printf(&line, ",\"least\":\"%a\",\"greatest\":\"%a\"", bounds.least, bounds.greatest);
        if (bounds.has_strings) {
            add_hex(&line, "first", bounds.first);
            add_hex(&line, "last", bounds.last);
        }
        text_add(&line, "}");
    }
    printf("[%s]\n", line.data ? line.data : "");
    text_free(&line);
}

static void print_rows(const struct rows *rows, size_t columns)
{
    for (size_t row = 0; row < rows->count; row++) {
        struct text line = { 0 };
        for (size_t i = 0; i < columns; i++) {
            text_add(&line, i ? "," : "");
            column_print(&line, &rows->columns[i], row);
        }
        printf("[%s]\n", line.data ? line.data : "");
        text_free(&line);
    }
}

/* Counts the rows if there is a `count`, and else prints them. */
static ls_status read_part(const struct table *table, size_t part, size_t step, size_t skipped, size_t *count,
                           struct ls_error *err)
{
    size_t columns = table_schema(table)->field_count;
    struct table_pick *picks = memory_new(columns + 1, sizeof *picks);
    for (size_t i = 0; i < columns; i++)
        picks[i].field = i;
    struct table_cursor *cursor = NULL;
    ls_status rc = table_cursor_open(table, part, picks, columns, &cursor, err);
    if (rc == LS_OK)
        rc = table_cursor_skip(cursor, skipped, err);
    for (struct rows rows = { .count = 1 }; rc == LS_OK && rows.count > 0;) {
        rc = table_cursor_read(cursor, step, &rows, err);
        if (rc == LS_OK && count)
            *count += rows.count;
        else if (rc == LS_OK)
            print_rows(&rows, columns);
    }
    table_cursor_close(cursor);
    free(picks);
    return rc;
}

int main(int argc, char **argv)
{
    if (argc < 3)
        return 2;
    size_t step = argc > 3 ? strtoul(argv[3], NULL, 10) : 1,
           skipped = argc > 4 ? strtoul(argv[4], NULL, 10) : 0;
    size_t rows = 0, *count = text_equal(argv[1], "count") ? &rows : NULL;
    struct table *table = NULL;
    struct ls_error err;
    ls_status rc = table_open(&(struct table_request){ .source.path = argv[2] }, &table, &err);
    for (size_t part = 0; rc == LS_OK && part < table_part_count(table); part++) {
        if (text_equal(argv[1], "bounds"))
            print_bounds(table, part);
        else
            rc = read_part(table, part, step, skipped, count, &err);
    }
    if (rc != LS_OK)
        fprintf(stderr, "%s\n", err.text);
    else if (count)
        printf("%zu\n", rows);
    table_close(table);
    return ls_exit_status(rc);
}
