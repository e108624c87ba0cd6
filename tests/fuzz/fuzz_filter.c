/* A filter that parses and binds must run, and keep no row that its negation keeps. */
#include <math.h>
#include <string.h>

#include "base/text.h"
#include "tests/fuzz/fuzz.h"
#include "worker/data/prepare/filter.h"

enum { ROWS = 3 };

static const struct field fields[] = {
    { .name = "i", .element = ELEMENT_INTEGER },
    { .name = "f", .element = ELEMENT_FLOAT },
    { .name = "b", .element = ELEMENT_BYTE, .meaning = MEANING_BOOLEAN },
    { .name = "s", .element = ELEMENT_STRING, .meaning = MEANING_TEXT },
    { .name = "t", .element = ELEMENT_INTEGER, .meaning = MEANING_TIMESTAMP, .scale = 9 },
    { .name = "v", .element = ELEMENT_FLOAT, .form = FORM_LIST },
};

static bool apply(const char *text, bool kept[ROWS])
{
    static const int64_t integers[ROWS] = { INT64_MIN, 0, 7 };
    static const float floats[ROWS] = { NAN, 0.1F, INFINITY };
    static const uint8_t bytes[ROWS] = { 0, 1, 0 };
    static const struct string strings[ROWS] = { { "", 0 }, { NULL, 0 }, { "a'b", 3 } };
    const struct column stored[] = {
        { &fields[0], .values.integers = integers }, { &fields[1], .values.floats = floats },
        { &fields[2], .values.bytes = bytes },       { &fields[3], .gaps = bytes, .values.strings = strings },
        { &fields[4], .values.integers = integers }, { &fields[5], .gaps = bytes },
    };
    const struct table_schema schema = { .fields = fields, .field_count = LS_COUNT(fields), .named = true };
    struct column columns[LS_COUNT(fields)];
    struct filter filter = { 0 };
    struct picks picks = { 0 };
    struct ls_error err = { "" };
    bool bound =
        filter_parse(&filter, text, &err) == LS_OK && filter_bind(&filter, &schema, &picks, &err) == LS_OK;
    for (size_t i = 0; i < picks.count; i++)
        columns[i] = stored[picks.items[i].field];
    const struct selection all = { .columns = columns, .count = ROWS };
    promise(bound ? filter_apply(&filter, &all, kept, &err) == LS_OK : *err.text != '\0');
    filter_free(&filter);
    free(picks.items);
    return bound;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    char *text = text_format("%.*s", (int)size, size ? (const char *)data : ""),
         *negation = text_format("not (%s)", text);
    bool kept[ROWS], rest[ROWS];
    if (apply(text, kept) && apply(negation, rest))
        for (size_t row = 0; row < ROWS; row++)
            promise(!kept[row] || !rest[row]);
    free(text);
    free(negation);
    return 0;
}
