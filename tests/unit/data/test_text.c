#include <stdio.h>

#include "base/memory.h"
#include "tests/unit/data/loading.h"

#define SPARSE "1: 1=0.5 3=2|-1: 0=4"
#define TABLE "0: 1.5 2|1: 3.5 -4"

static void libsvm_forms(void **state)
{
    static const struct example examples[] = {
        { "+1 1:.5 3:2\n-1 0:4\n", SPARSE, NULL },
        { "\xef\xbb\xbf# a, b\r\n\r\n1\t3:2\t1:5e-1 # c:d\r\n-1.0 0:4 ", SPARSE, NULL },
        { "1 qid:7 1:0.5 3:2\r-1 qid:7 0:4\r", SPARSE, NULL },
        { "1\n2 5:1\n3 \n", "1:|2: 5=1|3:", NULL },
        { "1 1:1\n\n1 4:1 2:1 4:2\n", "!file: line 3: index 4 appears twice", NULL },
        { "1 1:1\n1 2:nan\n", "!line 2: index 2: \"nan\" is not a finite", NULL },
        { "1 1:1e39\n", "!line 1: index 1: \"1e39\" is not a finite", NULL },
        { "1 1:1\n1 2:\n", "!line 2: index 2: the value is missing", NULL },
        { "1 1:1\n1 -2:1\n", "!line 2: \"-2:1\" is not index:value", NULL },
        { "1 1:1\n1,2 2:1\n", "!line 2: label: \"1,2\" is not a number", NULL },
        { "cat\x1b 1:1\n", "!line 1: label: \"cat?\" is not a number", NULL },
        { "1 18446744073709551617:1\n", "!over the limit of 268435455", NULL },
        { "# nothing\n", "!file: has no rows", NULL },
        { "1 1:1\n", "!remove data.label", "{label: 0}" },
        { "1 1:1\n", "!remove `labels`", "{labels: file}" },
    };
    expect_all(*state, examples, LS_COUNT(examples));
}

static void csv_forms(void **state)
{
    static const struct example examples[] = {
        { "1.5,2,0\n3.5,-4,1", TABLE, NULL },
        { "a,Label,b\n1.5,0,2\n3.5,1,-4\n", TABLE, NULL },
        { "y,x,z\n0,1.5,2\n1,3.5,-4\n", TABLE, NULL },
        { "x,y,class\n1.5,2,0\n3.5,-4,1\n", TABLE, NULL },
        { "\xef\xbb\xbf\"a,\"\"1\"\"\",\"b\nb\",c\r\n\r\n\"1.5\", 2 ,0\r\n,,\r\n3.5,\"-4\",TRUE\r\n", TABLE,
          NULL },
        { "Report, 2020;;\n\na;b;c\n1,5;2;0\n3,500;-4;1\n", TABLE, NULL },
        { "Report\na\tb\tc\t\n1.5\t2\t0\t\n3.5\t-4\t1\t\n", TABLE, NULL },
        { "a,b,c\n\"1,5\",2,0\n\"3,5\",-4,1\n", TABLE, NULL },
        { ",a,b,c\n0,1.5,2,0\n1,3.5,-4,1\n", TABLE, NULL },
        { ",0,1,2\n0,1.5,2,0\n1,3.5,-4,1\n", TABLE, NULL },
        { "0,1,2\n1.5,2,0\n3.5,-4,1\n", TABLE, NULL },
        { "2019,2020,sold\n1.5,2,0\n3.5,-4,1\n", TABLE, NULL },
        { "# a b c\n 1.5  2 0\n 3.5 -4 1 \n", TABLE, NULL },
        { "# made by hand\n# a,b,c\n1.5,2,0\n# half way\n3.5,-4,1\n", TABLE, NULL },
        { "id,b,out,a\n5\" x,2,0,1.5\n,-4,1,3.5\n", TABLE, "{label: out, features: [a, 1]}" },
        { "2020-01-01 10:30,1.5,2,0\n2020-01-01 10:31,3.5,-4,1\n", TABLE, "{features: [1, 2]}" },
        { "1.5,2,0,\n3.5,-4,1,\n", TABLE, "{label: 2}" },
        { "0,1,2,3\n4,5,6,7\n", "7: 4 5 6", "{label: '3'}" },
        { "0,1,2,3\n4,5,6,7\n", "3: 0 1 2|7: 4 5 6", "{label: 3}" },
    };
    expect_all(*state, examples, LS_COUNT(examples));
}

static void csv_gaps_and_errors(void **state)
{
    static const struct example examples[] = {
        { "a,b\n1,2\n\n3,cat\n", "!file: line 4: column \"b\": the label \"cat\" is not a number", NULL },
        { "a,b,c\n\"x\ny\",1,2\nz,,2\n", "2: 1|2: 1", "{features: [b]}" },
        { "1,oops,0\n2,3,1\n4,5,1\n", "!line 1: column 1: \"oops\"", NULL },
        { "oops,0\n2,1\n4,1\n", "!line 1: column 0: \"oops\"", NULL },
        { "oops,1,2,3\n2,1,0,0\n4,1,0,1\n", "!line 1: column 0: \"oops\"", NULL },
        { "NA,NA\n2,1\n4,1\n", "1: 2|1: 4", NULL },
        { "a,b\n1,2\n#N/A,3\n", "2: 1|3: 1", NULL },
        { "a,b\n1,2\n-inf,3\n", "2: 1|3: 1", NULL },
        { "a,b,c\n1,2,3\n1,2,3\n1,2\n", "!line 4: has 2 cells, but the table has 3", NULL },
        { "a,b\n1,2\n1,2\n1,2,3\n", "!line 4: has 3 cells, but the table has 2", NULL },
        { "a,b\n1,2,3\n4,5,6\n", "!line 1: has 2 cells, but the rows below have 3", NULL },
        { "a,b\n1,2\n1,2\n\"3,4\n5,6\n", "!line 4: column 0 (a): a quote is never closed", NULL },
        { "a;b\n1,234;0\n", "!line 2: column 0 (a): \"1,234\" may have a decimal mark", NULL },
        { "a;b\n1,5;0\n2,5;0\n1.234;0\n", "!line 4: column 0 (a): \"1.234\" may have a decimal mark", NULL },
        { "1,2,\n3,4,\n", "!the label may be missing", NULL },
        { "0,1,2,3\n4,5,6,7\n", "!may be a header or a row", NULL },
        { "a,b\n", "!has no rows", NULL },
        { "a,b\n1,2\n", "!data.label: no column is named \"c\"; the columns are a, b", "{label: c}" },
        { "a,a,b\n1,2,3\n", "!the columns are a (column 0), a (column 1)", "{label: a}" },
        { "1,2\n", "!the file has no header", "{label: c}" },
        { "1,2\n", "!there is no column 2", "{features: [2]}" },
        { "a,b\n1,2\n", "!data.features: column 1 (b): is the label", "{features: [a, b]}" },
    };
    expect_all(*state, examples, LS_COUNT(examples));
}

static void utf16_in_both_orders(void **state)
{
    uint16_t text[] = u"\ufeffé€😀\ta\tb\r\n0\t1.5\t2\r\n1\t3.5\t-4";
    for (int order = 0; order < 2; order++) {
        put(*state, "file", text, sizeof text - 2);
        expect(*state, "{label: 'é€😀'}", TABLE);
        for (size_t i = 0; i < LS_COUNT(text); i++)
            text[i] = __builtin_bswap16(text[i]);
    }
}

static void check_threads(const char *folder, bool table)
{
    enum { ROWS = 60000 };
    struct text file = { 0 }, expected = { 0 };
    text_add(&file, table ? "note,a,label\n" : "#\n");
    for (int row = 0; row < ROWS; row++) {
        if (table)
            text_printf(&file, "\"%*s\"\"\n7,7,7\",%d,%d\n", row % 90, "", row, row % 3);
        else
            text_printf(&file, "%d 2:%d\n#%*s\n", row % 3, row, row % 90, "");
        text_printf(&expected, "%s%d: %s%d", row ? "|" : "", row % 3, table ? "" : "2=", row);
    }
    for (int broken = 0; broken < 2; broken++) {
        put(folder, "file", file.data, file.length);
        for (int threads = 1; threads <= 5; threads += threads) {
            char *fields = text_format("{threads: %d%s}", threads, table ? ", features: [a]" : "");
            expect(folder, fields, broken ? "!line 120002: " : expected.data);
            free(fields);
        }
        text_add(&file, "bad\n");
    }
    text_free(&file);
    text_free(&expected);
}

static void any_thread_count_gives_the_same_rows_and_lines(void **state)
{
    check_threads(*state, false);
    check_threads(*state, true);
}

static void long_lines_work_up_to_the_limit(void **state)
{
    enum { SIZE = 65 << 20 };
    char *text = memset(memory_new(SIZE, 1), ' ', SIZE);
    text[sprintf(text, "1 1:1\n2 2:2")] = ' ';
    put(*state, "file", text, 5 << 20);
    expect(*state, NULL, "1: 1=1|2: 2=2");
    put(*state, "file", text, SIZE);
    expect(*state, NULL, "!line 2: longer than the limit of 64 MiB");
    free(text);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        scratch_test(libsvm_forms),
        scratch_test(csv_forms),
        scratch_test(csv_gaps_and_errors),
        scratch_test(utf16_in_both_orders),
        scratch_test(any_thread_count_gives_the_same_rows_and_lines),
        scratch_test(long_lines_work_up_to_the_limit),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
