#include "worker/data/column_print.h"

#include <math.h>
#include <string.h>

#include "worker/data/shortest.h"

enum { DAY_SECONDS = 86400, ERA_DAYS = 146097 };

static inline void put(struct text *out, const char *bytes, size_t length)
{
    if (out->length + length >= out->capacity) {
        text_append(out, bytes, length);
        return;
    }
    memcpy(out->data + out->length, bytes, length);
    out->length += length;
    out->data[out->length] = '\0';
}

static inline void put_char(struct text *out, char c)
{
    put(out, &c, 1);
}

/* With at least `width` digits, up to 20. */
static void put_digits(struct text *out, uint64_t value, int width)
{
    char digits[20], *end = digits + sizeof digits, *at = end;
    do
        *--at = (char)('0' + value % 10);
    while ((value /= 10) || end - at < width);
    put(out, at, (size_t)(end - at));
}

static void put_integer(struct text *out, int64_t value, int width)
{
    if (value < 0)
        put_char(out, '-');
    put_digits(out, value < 0 ? -(uint64_t)value : (uint64_t)value, width);
}

/* Rounds down, and leaves the remainder in *value. */
static int64_t divide(int64_t *value, int64_t by)
{
    int64_t quotient = *value / by - (*value % by < 0);
    *value = *value % by + (*value % by < 0 ? by : 0);
    return quotient;
}

/* The calendar repeats every 400 years. Years are counted from March, which puts the leap day last. */
static void put_date(struct text *out, int64_t days)
{
    static const int lengths[] = { 31, 30, 31, 30, 31, 31, 30, 31, 30, 31, 31, 29 };
    int64_t era = divide(&days, ERA_DAYS);
    days += 719468; /* From 1 March of the year 0 to 1970. */
    era += divide(&days, ERA_DAYS);
    int64_t century = LS_MIN(days / 36524, 3);
    days -= century * 36524;
    int64_t leap_cycle = divide(&days, 1461), year = LS_MIN(days / 365, 3);
    days -= year * 365;
    unsigned month = 0;
    while (month < 11 && days >= lengths[month])
        days -= lengths[month++];
    year += 400 * era + 100 * century + 4 * leap_cycle + (month >= 10);
    if (year > 9999)
        put_char(out, '+');
    put_integer(out, year, 4);
    put_char(out, '-');
    put_digits(out, (month + 2) % 12 + 1, 2);
    put_char(out, '-');
    put_integer(out, days + 1, 2);
}

static void put_time(struct text *out, const struct field *field, int64_t value, int nanoseconds)
{
    int scale = LS_MIN(field->scale, 18);
    int64_t unit = 1;
    for (int i = 0; i < scale; i++)
        unit *= 10;
    int64_t seconds = divide(&value, unit);
    if (field->meaning == MEANING_TIMESTAMP) {
        put_date(out, divide(&seconds, DAY_SECONDS));
        put_char(out, 'T');
    }
    put_integer(out, divide(&seconds, 3600), 2);
    put_char(out, ':');
    put_integer(out, seconds / 60, 2);
    put_char(out, ':');
    put_integer(out, seconds % 60, 2);
    if (value || nanoseconds) {
        put_char(out, '.');
        put_integer(out, value, scale);
    }
    if (nanoseconds && scale == 6)
        put_integer(out, nanoseconds, 3);
    if (field->utc)
        put_char(out, 'Z');
}

static void put_base64(struct text *out, struct string binary)
{
    static const char letters[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
    for (size_t at = 0; at < binary.length; at += 3) {
        size_t count = LS_MIN(binary.length - at, (size_t)3);
        uint32_t bits = 0;
        char group[4] = { '=', '=', '=', '=' };
        for (size_t i = 0; i < count; i++)
            bits |= (uint32_t)(uint8_t)binary.data[at + i] << (16 - 8 * i);
        for (size_t i = 0; i <= count; i++)
            group[i] = letters[bits >> (18 - 6 * i) & 63];
        put(out, group, sizeof group);
    }
}

/* Returns how many bytes it took. */
static size_t put_special(struct text *out, const char *at, size_t left)
{
    uint8_t lead = (uint8_t)*at;
    size_t length = lead >= 0xf0 ? 4 : lead >= 0xe0 ? 3 : 2;
    if (lead >= 0x80 && length <= left && text_is_utf8(at, length)) {
        put(out, at, length);
        return length;
    }
    if (lead == '"' || lead == '\\' || lead == '\n' || lead == '\t')
        text_printf(out, "\\%c", lead == '\n' ? 'n' : lead == '\t' ? 't' : lead);
    else
        text_printf(out, "\\u%04x", lead >= 0x80 ? 0xfffdU : lead);
    return 1;
}

void column_print_text(struct text *out, struct string text)
{
    put_char(out, '"');
    for (size_t at = 0; at < text.length;) {
        size_t from = at;
        while (at < text.length && (int8_t)text.data[at] >= ' ' && text.data[at] != '"' &&
               text.data[at] != '\\')
            at++;
        put(out, text.data + from, at - from);
        if (at < text.length)
            at += put_special(out, text.data + at, text.length - at);
    }
    put_char(out, '"');
}

static void put_real(struct text *out, const struct column *column, size_t index, bool as_json)
{
    char digits[SHORTEST_SIZE];
    bool narrow = column->field->element == ELEMENT_FLOAT;
    double value = narrow ? column->values.floats[index] : column->values.doubles[index];
    bool whole = fabs(value) <= 0x1p53 && value == trunc(value) && (value != 0 || !signbit(value));
    if (whole && column->field->guessed) /* The file did not call it a float. */
        put_integer(out, (int64_t)value, 1);
    else if (isfinite(value))
        put(out, digits, narrow ? shortest_float(digits, (float)value) : shortest_double(digits, value));
    else
        text_printf(out, as_json ? "\"%s\"" : "%s",
                    isnan(value) ? "NaN"
                    : value > 0  ? "Infinity"
                                 : "-Infinity");
}

static void put_number(struct text *out, const struct column *column, size_t index, bool as_json)
{
    switch (column->field->element) {
    case ELEMENT_BYTE:
        put_digits(out, column->values.bytes[index], 1);
        break;
    case ELEMENT_INTEGER:
        put_integer(out, column->values.integers[index], 1);
        break;
    case ELEMENT_UNSIGNED:
        put_digits(out, (uint64_t)column->values.integers[index], 1);
        break;
    case ELEMENT_STRING:
        if (column->values.strings[index].length)
            put(out, column->values.strings[index].data, column->values.strings[index].length);
        break;
    default:
        put_real(out, column, index, as_json);
    }
}

void column_print_element(struct text *out, const struct column *column, size_t index, bool as_json)
{
    enum meaning meaning = column->field->meaning;
    if (meaning == MEANING_BOOLEAN) {
        text_add(out, column->values.bytes[index] ? "true" : "false");
    } else if (meaning == MEANING_TEXT && as_json) {
        column_print_text(out, column->values.strings[index]);
    } else if (meaning <= MEANING_DECIMAL || meaning == MEANING_TEXT) {
        put_number(out, column, index, as_json);
    } else {
        put(out, "\"", as_json);
        if (meaning == MEANING_BINARY)
            put_base64(out, column->values.strings[index]);
        else if (meaning == MEANING_DATE)
            put_date(out, column->values.integers[index]);
        else
            put_time(out, column->field, column->values.integers[index],
                     column->nanoseconds ? column->nanoseconds[index] : 0);
        put(out, "\"", as_json);
    }
}

static void put_item(struct text *out, const struct column *column, size_t index)
{
    if (column->element_gaps && column->element_gaps[index])
        put(out, "null", 4);
    else
        column_print_element(out, column, index, true);
}

/* `shape` has the extents of `outer` axes before the last. */
static void put_list(struct text *out, const struct column *column, size_t first, size_t count,
                     const size_t *shape, size_t outer)
{
    put_char(out, '[');
    for (size_t i = 0; i < (outer ? *shape : count); i++) {
        if (i > 0)
            put_char(out, ',');
        if (outer)
            put_list(out, column, first + i * (count / *shape), count / *shape, shape + 1, outer - 1);
        else
            put_item(out, column, first + i);
    }
    put_char(out, ']');
}

static void put_nested(struct text *out, const struct column *column, size_t level, size_t index)
{
    const struct nesting *lists = &column->nesting[level];
    if (lists->gaps && lists->gaps[index]) {
        put(out, "null", 4);
        return;
    }
    put_char(out, '[');
    for (size_t i = lists->starts[index]; i < lists->starts[index + 1]; i++) {
        if (i > lists->starts[index])
            put_char(out, ',');
        if (level + 1 < column->field->depth)
            put_nested(out, column, level + 1, i);
        else
            put_item(out, column, i);
    }
    put_char(out, ']');
}

static void put_sparse(struct text *out, const struct column *column, size_t first, size_t end)
{
    put_char(out, '{');
    for (size_t i = first; i < end; i++) {
        if (i > first)
            put_char(out, ',');
        put_char(out, '"');
        put_digits(out, column->indices[i], 1);
        put(out, "\":", 2);
        put_item(out, column, i);
    }
    put_char(out, '}');
}

static void put_tensor(struct text *out, const struct column *column, size_t first, size_t count)
{
    const struct field *field = column->field;
    size_t shape[FIELD_MOST_AXES] = { 0 }, inner = 1;
    for (size_t axis = 1; axis < field->axes; axis++)
        inner *= shape[axis] = field->shape[axis];
    bool fits = field->axes > 1 && inner > 0 && count % inner == 0;
    shape[0] = fits ? count / inner : 0; /* The first axis may vary from row to row. */
    put_list(out, column, first, count, shape, fits ? field->axes - 1 : 0);
}

void column_print(struct text *out, const struct column *column, size_t row)
{
    if (column->gaps && column->gaps[row])
        put(out, "null", 4);
    else if (column->field->form == FORM_SINGLE)
        column_print_element(out, column, row, true);
    else if (column->field->form == FORM_SPARSE)
        put_sparse(out, column, column->starts[row], column->starts[row + 1]);
    else if (column->nesting)
        put_nested(out, column, 0, row);
    else if (column->shapes && column->starts[row] < column->starts[row + 1])
        put_list(out, column, column->starts[row], column->starts[row + 1] - column->starts[row],
                 column->shapes[row].extents, LS_MAX(column->shapes[row].axes, 1) - 1);
    else
        put_tensor(out, column, column->starts[row], column->starts[row + 1] - column->starts[row]);
}
