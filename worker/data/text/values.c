#include "worker/data/text/values.h"

#include <math.h>
#include <string.h>
#include <strings.h>

#include "worker/data/number.h"

bool value_is_one_of(struct string text, const char *const *words)
{
    for (; text.length && *words; words++)
        if ((**words | 0x20) == (*text.data | 0x20) && strlen(*words) == text.length &&
            strncasecmp(*words, text.data, text.length) == 0)
            return true;
    return false;
}

bool value_is_missing(const struct spelling *spelling, struct string text)
{
    if (text.length == 0)
        return true;
    const cJSON *word;
    cJSON_ArrayForEach(word, spelling->missing)
        if (*word->valuestring == *text.data && strlen(word->valuestring) == text.length &&
            memcmp(word->valuestring, text.data, text.length) == 0)
            return true;
    return false;
}

bool value_is_gap_word(struct string text)
{
    static const char *const words[] = { "?",    "na",  "n/a",  "n.a.", "#n/a", "<na>", "nan",
                                         "-nan", "nat", "null", "none", "\\N",  NULL };
    return text.length <= 4 && value_is_one_of(text, words);
}

bool value_number(struct string text, char point, double *out)
{
    bool minus = text.length > 3 && memcmp(text.data, "\xe2\x88\x92", 3) == 0 && is_digit(text.data[3]);
    if (minus) /* The typographer's. */
        text = (struct string){ text.data + 3, text.length - 3 };
    const char *end = text.data + text.length;
    if (text.length == 0)
        return false;
    if (*end == point && !memchr(text.data, '.', text.length)) /* That comma is the separator. */
        point = '.';
    if (number_parse_double(text.data, point, out) == end) {
        *out = minus ? -*out : *out;
        return true;
    }
    *out = *text.data == '-' ? -INFINITY : INFINITY;
    size_t sign = *text.data == '-' || *text.data == '+';
    return value_is_one_of((struct string){ text.data + sign, text.length - sign },
                           (const char *const[]){ "inf", "infinity", NULL });
}

static size_t count_digits(const char *at, const char *end)
{
    size_t count = 0;
    while (at + count < end && is_digit(at[count]))
        count++;
    return count;
}

bool value_grouped_number(struct string text, char point, double *out, bool *doubtful)
{
    char plain[64] = "", mark = point == '.' ? ',' : '.';
    if (text.length == 0 || text.length >= sizeof plain)
        return false;
    const char *at = text.data + (*text.data == '-' || *text.data == '+'), *end = text.data + text.length;
    size_t first = count_digits(at, end), groups = 0, length = 0;
    if (first < 1 || first > 3 || *at == '0')
        return false;
    for (at += first; at < end && *at == mark && count_digits(at + 1, end) == 3; at += 4)
        groups++;
    if (groups == 0 || (at < end && (*at != point || at + 1 + count_digits(at + 1, end) != end)))
        return false;
    for (size_t i = 0; i < text.length; i++)
        if (text.data[i] != mark)
            plain[length++] = text.data[i];
    *doubtful = groups == 1 && at == end;
    return number_parse_double(plain, point, out);
}

bool value_boolean(struct string text, uint8_t *out)
{
    *out = text.length == sizeof "true" - 1;
    return value_is_one_of(text, (const char *const[]){ "true", "false", NULL });
}

enum digits value_digits(struct string text, int64_t *out)
{
    const char *end = text.data + text.length;
    bool minus = text.length && *text.data == '-', overflow = false;
    const char *first = text.data + (minus || (text.length && *text.data == '+'));
    if (first == end || first + count_digits(first, end) != end)
        return DIGITS_NONE;
    uint64_t value = 0;
    for (const char *at = first; at < end && !overflow; at++)
        overflow =
            __builtin_mul_overflow(value, 10, &value) || __builtin_add_overflow(value, *at - '0', &value);
    *out = (int64_t)(minus ? 0 - value : value);
    if (overflow || (minus && value > 1ULL << 63))
        return DIGITS_LONGER;
    if (!minus && value > INT64_MAX)
        return DIGITS_UINT64;
    if (*first == '0' && end - first > 1)
        return DIGITS_PADDED;
    return value > 1ULL << 53 ? DIGITS_INT64 : DIGITS_SHORT;
}

enum digits value_whole(struct string text, int64_t *out)
{
    if (text.length < 3 || memcmp(text.data + text.length - 2, ".0", 2) != 0)
        return value_digits(text, out);
    enum digits digits = value_digits((struct string){ text.data, text.length - 2 }, out);
    return digits > DIGITS_UINT64 ? DIGITS_NONE : digits;
}

static ls_status refuse(struct string text, const char *why, struct ls_error *err)
{
    char shown[EXCERPT_SIZE];
    return ls_fail(err, LS_INVALID, "\"%s\" %s", excerpt(shown, text.data, text.length), why);
}

#define OR_TEXT "; list it in data.csv.missing if it is a gap, or make the column text in data.csv.types"

static ls_status parse_number(struct string text, const struct value_type *type,
                              const struct spelling *spelling, double *out, struct ls_error *err)
{
    int64_t whole = 0;
    uint8_t truth = 0;
    bool doubtful = false;
    if (!type->rounds && value_whole(text, &whole) > DIGITS_SHORT)
        return refuse(text,
                      "would lose digits as a number, unlike the first rows; make the column text, integer "
                      "or number in data.csv.types",
                      err);
    if (value_number(text, spelling->point, out))
        return LS_OK;
    if (value_boolean(text, &truth)) {
        *out = truth;
        return LS_OK;
    }
    if (value_grouped_number(text, spelling->point, out, &doubtful))
        return doubtful && !spelling->point_declared
                   ? refuse(text,
                            "may have a decimal mark or a thousands separator; set data.csv.decimal to \".\" "
                            "or \",\"",
                            err)
                   : LS_OK;
    if (!value_number(text, spelling->point == '.' ? ',' : '.', out))
        return refuse(text, "is not a number" OR_TEXT, err);
    return refuse(text,
                  spelling->point == '.'
                      ? "is not a number, as the file's decimal mark is '.'; see data.csv.decimal"
                      : "is not a number, as the file's decimal mark is ','; see data.csv.decimal",
                  err);
}

static ls_status parse_integer(struct string text, const struct value_type *type, int64_t *out,
                               struct ls_error *err)
{
    enum digits digits = value_whole(text, out);
    bool fits =
        digits == DIGITS_SHORT || digits == DIGITS_INT64 || (digits == DIGITS_PADDED && type->declared);
    if (type->kind == KIND_UNSIGNED)
        fits = digits == DIGITS_UINT64 || (fits && *out >= 0);
    return fits ? LS_OK : refuse(text, "is not a 64-bit integer like the others" OR_TEXT, err);
}

static ls_status parse_date(struct string text, const struct value_type *type, int64_t *out,
                            struct ls_error *err)
{
    struct date date;
    if (!date_parse(text, type->order, &date))
        return refuse(text, "is not a date like the others" OR_TEXT, err);
    if (date.ambiguous)
        return refuse(
            text, "may have the day or the month first; set data.csv.dates to dayFirst or monthFirst", err);
    if (type->kind == KIND_DATE && date.microseconds % DATE_DAY_MICROSECONDS)
        return refuse(
            text, "has a time of day, unlike the first rows; make the column a timestamp in data.csv.types",
            err);
    *out = date.microseconds / (type->kind == KIND_DATE ? DATE_DAY_MICROSECONDS : 1);
    return LS_OK;
}

ls_status value_parse(struct string text, const struct value_type *type, const struct spelling *spelling,
                      union value *out, bool *gap, struct ls_error *err)
{
    *gap = value_is_gap_word(text);
    if (*gap)
        return LS_OK;
    if (type->kind == KIND_NUMBER)
        return parse_number(text, type, spelling, &out->number, err);
    if (type->kind == KIND_INTEGER || type->kind == KIND_UNSIGNED)
        return parse_integer(text, type, &out->integer, err);
    if (type->kind != KIND_BOOLEAN)
        return parse_date(text, type, &out->integer, err);
    double number = 0;
    if (value_boolean(text, &out->byte))
        return LS_OK;
    if (!value_number(text, spelling->point, &number) || (number != 0 && number != 1))
        return refuse(text, "is neither true nor false" OR_TEXT, err);
    out->byte = number == 1;
    return LS_OK;
}
