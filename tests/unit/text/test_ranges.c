#include <stdio.h>

#include "base/memory.h"
#include "tests/unit/text/reading.h"

enum { FILE_BYTES = 4 << 20 };

/* Most line ends are within the note, and what follows them looks like a row. */
static void check_parts(const char *folder, const char *note, size_t lines_a_row, const char *line_end)
{
    struct text file = { 0 }, expected = { 0 };
    size_t rows = 0, parts = 0;
    text_printf(&file, "Title%snote,a%s", line_end, line_end);
    text_add(&expected, "a");
    for (; file.length < FILE_BYTES; rows++) {
        text_printf(&file, "%s%*s,%zu%s", note, (int)(rows % 190), "", rows, line_end);
        text_printf(&expected, "|%zu", rows);
    }
    put(folder, "file", file.data, file.length);
    char *got = outcome(folder, "{pick: [1]}", &parts), error[64];
    assert_true(text_equal(got, expected.data));
    assert_int_equal(parts, 4);
    text_add(&file, "short");
    put(folder, "file", file.data, file.length);
    snprintf(error, sizeof error, "!line %zu: has 1 cell", 3 + rows * lines_a_row);
    expect(folder, "{pick: [1]}", error);
    free(got);
    text_free(&file);
    text_free(&expected);
}

static void parts_give_each_row_once_and_the_right_line(void **state)
{
    check_parts(*state, "caf\xe9", 1, "\r");
    check_parts(*state, "5\" nail", 1, "\r\n");
    check_parts(*state, "\"\"", 1, "\r\r\n");
    struct text note = { 0 };
    text_add(&note, "\"x\n");
    for (int line = 0; line < 2000; line++)
        text_add(&note, line % 500 ? "x,7\n" : "\"\"x\"\",7\n");
    text_add(&note, "\""); /* At the start of a line, it might as well open a cell. */
    check_parts(*state, note.data, 2002, "\n");
    note.length = 0;
    text_add(&note, "\"x\n");
    for (int line = 0; line < 2000; line++)
        text_add(&note, line % 500 ? "x,7\n" : "5\\\" x,7\n");
    text_add(&note, "\\\\\"");
    check_parts(*state, note.data, 2002, "\n");
    text_free(&note);
}

static void check_late_cell(const char *folder, int lines, const char *expected_end)
{
    struct text file = { 0 };
    text_add(&file, "note,a\n");
    while (file.length < (1 << 20) - 3 * (size_t)lines)
        text_printf(&file, "%100s,1\n", "x");
    text_add(&file, "\"");
    for (int line = 0; line < lines; line++)
        text_add(&file, "x,7\n");
    text_add(&file, "\",2\n");
    text_printf(&file, "%*s,3\n", 1 << 20, "x");
    put(folder, "file", file.data, file.length);
    char *got = outcome(folder, "{pick: [1]}", NULL);
    assert_true(text_ends_with(got, expected_end));
    free(got);
    text_free(&file);
}

static void a_first_quote_at_a_cut_is_found_or_refused(void **state)
{
    check_late_cell(*state, 60000, "|1|2|3");
    check_late_cell(*state, 200000, "gzip the file to have it read in one piece");
}

static void long_lines_work_up_to_the_limit(void **state)
{
    enum { SIZE = 65 << 20 };
    char *text = memset(memory_new(SIZE, 1), ' ', SIZE);
    text[sprintf(text, "a,b\n1,2\n3,4")] = ' ';
    put(*state, "file", text, 3 << 20);
    expect(*state, NULL, "a,b|1,2|3,4");
    put(*state, "file", text, SIZE);
    expect(*state, NULL, "!line 3: longer than the limit of 64 MiB");
    free(text);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        scratch_test(parts_give_each_row_once_and_the_right_line),
        scratch_test(a_first_quote_at_a_cut_is_found_or_refused),
        scratch_test(long_lines_work_up_to_the_limit),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
