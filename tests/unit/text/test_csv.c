#include "tests/unit/text/reading.h"

#define ROWS "|1.5,2,0|3.5,-4,1"
#define TABLE "a,b,c" ROWS

static void dialects(void **state)
{
    static const struct example examples[] = {
        { "1.5,2,0\n3.5,-4,1", ROWS },
        { "\xef\xbb\xbf\"a,\"\"1\"\"\",\"b\r\nb\",c\r\n\r\n\"1.5\", 2 ,0\r\n,,\r\n3.5,\"-4\",TRUE\r\n",
          "a,\"1\",b\nb,c" ROWS },
        { "a,b,c\r1.5,2,0\r\r\n3.5,\xe2\x88\x92"
          "4\xc2\xa0,1\n\x1a",
          TABLE },
        { "Report, 2020;;\n\na;b;c\n1,5;2;0\n3,500;-4;1\n", TABLE },
        { "Report\na\tb\tc\t\n1.5\t2\t0\t\n3.5\t-4\t1\t\n", TABLE },
        { "a,b,c\n\"1,5\",2,0\n\"3,5\",-4,1\n", TABLE },
        { "a|b|c\n1.5|2|0\n3.5|-4|1\n", TABLE },
        { "sep=:\r\na:b:c\r\n1.5:2:0\r\n3.5:-4:1\r\n", TABLE },
        { "# a b c\n 1.5  2 0\n 3.5 -4 1 \n", ROWS },
        { "# a b c\n1.5 2 0\n3.5 -4 1\n", TABLE, "{csv: {header: true}}" },
        { "# made by hand\n# a,b,c\n1.5,2,0\n# half way\n3.5,-4,1\n", TABLE },
        { "```csv\na,b,c\n1.5,2,0\n3.5,-4,1\n```\n", TABLE },
        { "a,b,c\n1.5,2,0\n\xef\xbb\xbf"
          "a,b,c\r\n3.5,-4,1\n",
          TABLE },
        { "1.5,2,0,\n3.5,-4,1,\n", ROWS, "{label: 2}" },
        { "a~b~c\n1.5~2~0\n3.5~-4~1\n", TABLE, "{csv: {separator: '~'}}" },
        { "n,x\n5\" nail,1\n\"say \"\"hi\"\"\",2\n#7,\n",
          "n,x|\"5\\\" nail\",1|\"say \\\"hi\\\"\",2|\"#7\",null" },
        { "city\nNew York\nSan Jose\nSan Jose\n", "city|\"New York\"|\"San Jose\"|\"San Jose\"" },
        { "n;x\ncaf\xe9 \x80\x81;1\ncafé;2\n", "n,x|\"café €\xc2\x81\",1|\"café\",2" },
        { "anne\u0301e,x\nZu\u0308rich,1\n\u1112\u1161\u11ab,2\n\u0438\u0306²,3\n",
          "année,x|\"Zürich\",1|\"한\",2|\"й²\",3" },
        { "n,x\n\x93\xfa\x96\x7b,1\n", "n,x|\"日本\",1", "{csv: {encoding: shift_jis}}" },
    };
    expect_all(*state, examples, LS_COUNT(examples));
}

static void headers(void **state)
{
    static const struct example examples[] = {
        { ",a,b\n0,1.5,2\n", "Unnamed: 0,a,b|0,1.5,2" },
        { ",0,1\n0,1.5,2\n1,3.5,-4\n", "Unnamed: 0,0,1|0,1.5,2|1,3.5,-4" },
        { "a,,a\n1,2,3\n", "a (column 0),Unnamed: 1,a (column 2)|1,2,3" },
        { "0,1,2\n1.5,2,0\n3.5,-4,1\n", "0,1,2" ROWS },
        { "2019,2020,sold\n1.5,2,0\n3.5,-4,1\n", "2019,2020,sold" ROWS },
        { "2019,2020,class\n1,2,x\n3,4,y\n", "2019,2020,class|1,2,\"x\"|3,4,\"y\"" },
        { "0,1,2,3\n4,5,6,7\n", "0,1,2,3|4,5,6,7", "{label: '3'}" },
        { "0,1,2,3\n4,5,6,7\n", "|0,1,2,3|4,5,6,7", "{label: 3}" },
        { "|1x3 Cross validator\n39, Gov, M, <=50K\n50, ?, F, >50K\n",
          "|39,\"Gov\",\"M\",\"<=50K\"|50,null,\"F\",\">50K\"" },
        { "x,-,-,1\nx,1,2,3\nx,1,2,3\n", "!line 1: column 1: \"-\" is not a number" },
        { "NA,NA\n2,1\n4,1\n", "|null,null|2,1|4,1" },
        { "x,1,y\nz,2,n\n", "|\"x\",1,\"y\"|\"z\",2,\"n\"" },
        { "n,y\ny,n\nn,n\n", "|\"n\",\"y\"|\"y\",\"n\"|\"n\",\"n\"" },
        { "p,x\ne,x\np,b\n", "|\"p\",\"x\"|\"e\",\"x\"|\"p\",\"b\"" },
        { "p,x,\ne,x,u\np,b,u\n", "|\"p\",\"x\",null|\"e\",\"x\",\"u\"|\"p\",\"b\",\"u\"" },
        { "cap,odor\ne,x\ne,b\n", "cap,odor|\"e\",\"x\"|\"e\",\"b\"" },
        { "a,b\nc,d\n", "a,b|\"c\",\"d\"", "{label: b}" },
        { "a,b\nc,d\n", "|\"a\",\"b\"|\"c\",\"d\"", "{csv: {header: false}}" },
        { "1.5,2,0\n3.5,-4,1\n", TABLE, "{csv: {columns: [a, b, c]}}" },
        { "x,y,z\n1.5,2,0\n3.5,-4,1\n", TABLE, "{csv: {columns: [a, b, c]}}" },
        { "Size,Kind,\na,b,c\n1.5,2,0\n3.5,-4,1\n", TABLE },
        { "1,\"2\na,b,c\nmm,kg,-\n1.5,2,0\n3.5,-4,1\n", TABLE, "{csv: {skipRows: 1, headerRows: 2}}" },
    };
    expect_all(*state, examples, LS_COUNT(examples));
}

static void values(void **state)
{
    static const struct example examples[] = {
        { "a,b\n1,NA\n,None\n2,?\n3,x\n", "a,b|1,\"NA\"|null,\"None\"|2,null|3,\"x\"" },
        { "a,b\nNA,NA\n1,None\nnull,x\nNaN,N/A\n", "a,b|null,null|1,\"None\"|null,\"x\"|null,\"N/A\"" },
        { "a,b\nNA,NA\n1,x\n-99,?\n", "a,b|null,\"NA\"|1,\"x\"|null,\"?\"", "{csv: {missing: ['-99']}}" },
        { "a,b\n0.1,-inf\n9007199254740993.0,1e-320\n", "a,b|0.1,\"-Infinity\"|9007199254740992,1e-320" },
        { "zip,id,u,long\n00501,9007199254740993,18446744073709551615,123456789012345678901\n10001,-1,0,1\n",
          "zip,id,u,long|\"00501\",9007199254740993,18446744073709551615,\"123456789012345678901\"|\"10001\","
          "-1,0,\"1\"" },
        { "a,b\n007,1.50\n", "a,b|7,\"1.50\"", "{csv: {types: {a: number, b: text}}}" },
        { "a,b\n1.50,2\nNA,3\n", "a,a|\"1.50\",1.5|null,null", "{pick: [0, 0], asText: 0}" },
        { "a,b\nTRUE,1\nfalse,2\n,3\n", "a,b|true,1|false,2|null,3" },
        { "a;b\n1,234;0\n", "a,b|1.234,0", "{csv: {decimal: ','}}" },
        { "a;b\n1,234;0\n", "a,b|1234,0", "{csv: {decimal: .}}" },
        { "a;b\n1.234,5;192.168.100.200\n", "a,b|1234.5,\"192.168.100.200\"" },
        { "a,b\n1,1\n2,cat\n3,4\n", "b|\"1\"|\"cat\"|\"4\"", "{pick: [1], asText: 0}" },
        { "a,b,c,d\n2024-02-29,01/02/2024,01/02/2024,1.2.1969\n1 Mar 2024,13/02/2024,1/13/2024,\"May 2, "
          "1900\"\n",
          "a,b,c,d|\"2024-02-29\",\"2024-02-01\",\"2024-01-02\",\"1969-02-01\"|\"2024-03-01\",\"2024-02-13\","
          "\"2024-01-13\",\"1900-05-02\"" },
        { "a,b\n01/02/2024,1\n", "a,b|\"2024-02-01\",1", "{csv: {dates: dayFirst}}" },
        { "a\n2024-01-01T00:30:00.25+01:00\n1/31/2024 12:05 AM\n2024-01-01\n",
          "a|\"2023-12-31T23:30:00.250000\"|\"2024-01-31T00:05:00\"|\"2024-01-01T00:00:00\"" },
    };
    expect_all(*state, examples, LS_COUNT(examples));
}

static void errors(void **state)
{
    static const struct example examples[] = {
        { "a,b\n1,2\n\n3,cat\n4,5\n",
          "!file: line 4: column 1 (b): \"cat\" is not a number; list it in data.csv.missing" },
        { "a,b,c\n\"x\ny\",1,2\nz,1,2\nz,-,2\n", "!line 5: column 1 (b): \"-\" is not" },
        { "1,oops,0\n2,3,1\n4,5,1\n", "!line 1: column 1: \"oops\"" },
        { "oops,0\n2,1\n4,1\n", "!line 1: column 0: \"oops\"" },
        { "a,b,c\n1,2,3\n1,2,3\n1,2\n", "!line 4: has 2 cells, but the table has 3" },
        { "a,b\n1,2\n1,2\n1,x,3\n", "!line 4: has 3 cells, but the table has 2" },
        { "a,b\n1,2,3\n4,5,6\n", "!line 1: has 2 cells, but the rows below have 3" },
        { "a,b\n1,2\n1,2\n\"3,4\n5,6\n", "!line 4: column 0 (a): a quote is never closed" },
        { "a,b\nx,1\nx,2\n\"y,4\n\"z\",6\n", "!line 4: column 0 (a): a quote is never closed" },
        { "a;b\n1,234;0\n", "!line 2: column 0 (a): \"1,234\" may have a decimal mark or a thousands "
                            "separator; set data.csv.decimal" },
        { "a;b\n1,5;0\n2,5;0\n1.25;0\n", "!line 4: column 0 (a): \"1.25\" is not a number, as" },
        { "a,b\n01/02/2024,1\n",
          "!line 2: column 0 (a): \"01/02/2024\" may have the day or the month first; set data.csv.dates" },
        { "a\n2023-02-27\n2023-02-28\n2023-02-29\n", "!line 4: column 0 (a): \"2023-02-29\" is not a date" },
        { "a,b\n", "!has no rows" },
        { "1,2,\n3,4,\n", "!the label may be missing" },
        { "0,1,2,3\n4,5,6,7\n", "!may be a header or a row; set data.csv.header" },
        { "a,b\nc,d\n", "!all columns are text; set data.csv.header" },
        { "a,b\nmm,kg\n1,2\n3,4\n",
          "!line 2: has text where the rows below have numbers; set data.csv.headerRows" },
        { "a,b\nx,1\ny,2\nTotal,3\n", "!line 4: seems to be a row of totals" },
        { "1,2\n", "!has 2 columns, but data.csv.columns names 1", "{csv: {columns: [a]}}" },
        { "1,2\n", "!data.csv.missing must be a list of strings", "{csv: {missing: [1]}}" },
        { "1,2\n", "!data.csv.types: 0 must be", "{csv: {types: {'0': float}}}" },
        { "a,b\n1,2\n", "!data.csv.types: no column is named \"c\"", "{csv: {types: {c: text}}}" },
        { "1,2\n", "!the encoding \"klingon\" is unknown", "{csv: {encoding: klingon}}" },
        { "a,b\n1,2\n\xff,3\n", "!line 3: is not valid ascii", "{csv: {encoding: ascii}}" },
    };
    expect_all(*state, examples, LS_COUNT(examples));
}

static void one_column_of_decimal_commas(void **state)
{
    static const struct example examples[] = {
        { "price\n1,5\n-2,25\n3\nNA\n4,05\n", "price|1.5|-2.25|3|null|4.05" },
        { "\"price, net\"\r\n1,5\r\n2,5\r\n", "price, net|1.5|2.5" },
        { "1,5\n-0,25\n", "|1.5|-0.25" },
        { "1,5\n2,25\n", "|1.5|2.25", "{csv: {decimal: ','}}" },
        { "1,5\n2,25\n", "|1.5|2.25", "{csv: {separator: ;}}" },
        { "1,5\n2,25\n", "|1,5|2,25" },
        { "Title\n\n1,5\n2,25\n", "|1,5|2,25" },
        { "# remark\n1,5\n2,25\n", "|1,5|2,25" },
        { "Title\na,b\n1,5\n2,25\n", "a,b|1,5|2,25" },
        { "Title\n1,5\n2,25\n", "|1,5|2,25", "{label: 1}" },
        { "Title\n1,5\n2,25\n", "|1,5|2,25", "{csv: {separator: ','}}" },
    };
    expect_all(*state, examples, LS_COUNT(examples));
}

static void backslashes_before_quotes(void **state)
{
    static const struct example examples[] = {
        { "n,x\n\"say \\\"hi\\\", twice\",1\n\"5\\\"\",2\n\"a,\\\\\",3\nC:\\d,4\n\"\",5\n",
          "n,x|\"say \\\"hi\\\", twice\",1|\"5\\\"\",2|\"a,\\\\\",3|\"C:\\\\d\",4|null,5" },
        { "n,x\n\"5\\\", long\",1\nb,2\n", "n,x|\"5\\\", long\",1|\"b\",2" },
        { "n,x\n\"C:\\d\\\",1\n\"\\\\host\",2\n", "n,x|\"C:\\\\d\\\\\",1|\"\\\\\\\\host\",2" },
        { "n,x\n\"a\\\"\"b\",1\n", "n,x|\"a\\\\\\\"b\",1" },
        { "n,x\n\"a\\\\b\",1\n", "n,x|\"a\\\\b\",1", "{csv: {escape: backslash}}" },
        { "n,x\n5\" nail,1\n\"a \\\"b\\\"\",2\n",
          "!line 3: \\\" may be an escaped quote; set data.csv.escape" },
        { "1,2\n", "!data.csv.escape must be", "{csv: {escape: x}}" },
    };
    expect_all(*state, examples, LS_COUNT(examples));
}

static void utf16_in_both_orders(void **state)
{
    uint16_t text[] = u"\ufeffé€😀\tb\tc\r\n1.5\t2\t0\r\n3.5\t-4\t1";
    for (int order = 0; order < 2; order++) {
        put(*state, "file", text, sizeof text - 2);
        expect(*state, NULL, "é€😀,b,c" ROWS);
        put(*state, "file", text, sizeof text - 3);
        expect(*state, NULL, "!line 3: truncated within a UTF-16");
        for (size_t i = 0; i < LS_COUNT(text); i++)
            text[i] = __builtin_bswap16(text[i]);
    }
}

static void later_files_follow_the_first(void **state)
{
    const char *first = "zip;x;note\n007;1,5;a\n008;NA;b\n", *second = "zip;x;note\n123;2,500;NA\n";
    put(*state, "0.csv", first, strcspn(first, "\n"));
    put(*state, "a.csv", first, strlen(first));
    put(*state, "b.csv", second, strlen(second));
    expect(*state, "{path: .}", "zip,x,note|\"007\",1.5,\"a\"|\"008\",null,\"b\"|\"123\",2.5,null");
}

static void surprises_past_the_sample_name_their_setting(void **state)
{
    static const char *const cells[] = { "cat", "007", "9007199254740993", "9007199254740993.0" };
    for (size_t i = 0; i < LS_COUNT(cells); i++) {
        struct text file = { 0 };
        text_add(&file, "a,b\n");
        for (int row = 0; row < 5000; row++)
            text_printf(&file, "%d,%*s\n", row, 100, "x");
        text_printf(&file, "%s,x\n", cells[i]);
        put(*state, "file", file.data, file.length);
        expect(*state, NULL, "!line 5002: column 0 (a): ");
        expect(*state, NULL, "!data.csv.types");
        char *rows = outcome(*state, "{csv: {types: {a: text}}, pick: [0]}", NULL);
        assert_contains(rows + strlen(rows) - 20, cells[i]);
        free(rows);
        text_free(&file);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        scratch_test(dialects),
        scratch_test(headers),
        scratch_test(values),
        scratch_test(errors),
        scratch_test(one_column_of_decimal_commas),
        scratch_test(backslashes_before_quotes),
        scratch_test(utf16_in_both_orders),
        scratch_test(later_files_follow_the_first),
        scratch_test(surprises_past_the_sample_name_their_setting),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
