#include "worker/data/text/guess.h"

#include <stdlib.h>
#include <string.h>

#include "base/memory.h"

static const struct {
    const char *name;
    enum element element;
    enum meaning meaning;
} kinds[] = {
    [KIND_NUMBER] = { "number", ELEMENT_DOUBLE, MEANING_NUMBER },
    [KIND_INTEGER] = { "integer", ELEMENT_INTEGER, MEANING_NUMBER },
    [KIND_UNSIGNED] = { "integer", ELEMENT_UNSIGNED, MEANING_NUMBER },
    [KIND_BOOLEAN] = { "boolean", ELEMENT_BYTE, MEANING_BOOLEAN },
    [KIND_DATE] = { "date", ELEMENT_INTEGER, MEANING_DATE },
    [KIND_TIMESTAMP] = { "timestamp", ELEMENT_INTEGER, MEANING_TIMESTAMP },
    [KIND_TEXT] = { "text", ELEMENT_STRING, MEANING_TEXT },
};

static bool add_number(struct tally *tally, struct string text)
{
    double value = 0;
    int64_t whole = 0;
    bool doubtful = false;
    enum digits digits = value_whole(text, &whole);
    if (digits == DIGITS_NONE || memchr(text.data, '.', text.length)) {
        if (value_number(text, '.', &value))
            tally->points += memchr(text.data, '.', text.length) != NULL;
        else if (value_grouped_number(text, '.', &value, &doubtful))
            tally->points += !doubtful;
        else if (value_number(text, ',', &value) ||
                 (memchr(text.data, ',', text.length) && value_grouped_number(text, ',', &value, &doubtful)))
            tally->commas++;
        else
            return false;
    }
    tally->digits |= (uint8_t)(1U << digits);
    tally->negative = tally->negative || *text.data == '-';
    tally->numbers++;
    return true;
}

void tally_add(struct tally *tally, struct string text)
{
    uint8_t truth = 0;
    struct date date;
    if (text.length == 0 || add_number(tally, text) || value_is_gap_word(text))
        return;
    if (value_boolean(text, &truth)) {
        tally->booleans++;
    } else if (date_parse(text, DATE_ANY_ORDER, &date)) {
        tally->dates++;
        tally->has_time = tally->has_time || date.has_time;
        tally->day_first += date.order == DATE_DAY_FIRST;
        tally->month_first += date.order == DATE_MONTH_FIRST;
    } else {
        tally->words++;
    }
}

uint32_t tally_typed(const struct tally *tally)
{
    return tally->numbers + tally->booleans + tally->dates;
}

/* A few strays among numbers are mistakes, to be reported. They must not turn measurements into categories.
 */
static bool prevails(uint32_t count, uint32_t strays)
{
    return strays <= count / 10 || (strays == 1 && count >= 2);
}

static bool has(const struct tally *tally, enum digits digits)
{
    return tally->digits >> digits & 1;
}

static enum value_kind number_kind(const struct tally *tally)
{
    if (tally->booleans && !tally->numbers)
        return KIND_BOOLEAN;
    if (has(tally, DIGITS_NONE) && !has(tally, DIGITS_PADDED))
        return KIND_NUMBER;
    if (has(tally, DIGITS_PADDED) || has(tally, DIGITS_LONGER) ||
        (has(tally, DIGITS_UINT64) && tally->negative))
        return KIND_TEXT;
    return has(tally, DIGITS_UINT64) ? KIND_UNSIGNED : has(tally, DIGITS_INT64) ? KIND_INTEGER : KIND_NUMBER;
}

struct value_type tally_guess(const struct tally *tally)
{
    struct value_type type = { .kind = KIND_TEXT, .rounds = has(tally, DIGITS_NONE) };
    uint32_t numbers = tally->numbers + tally->booleans;
    if (prevails(numbers, tally->dates + tally->words) && (tally->numbers || !tally->words))
        type.kind = number_kind(tally);
    else if (prevails(tally->dates, numbers + tally->words))
        type.kind = tally->has_time ? KIND_TIMESTAMP : KIND_DATE;
    if (tally->day_first != tally->month_first)
        type.order = tally->day_first > tally->month_first ? DATE_DAY_FIRST : DATE_MONTH_FIRST;
    return type;
}

static bool is_list_of_strings(const cJSON *list)
{
    const cJSON *item;
    cJSON_ArrayForEach(item, list)
        if (!cJSON_IsString(item))
            return false;
    return cJSON_IsArray(list);
}

static bool is_either(const cJSON *value, const char *one, const char *other)
{
    return text_equal(cJSON_GetStringValue(value), one) || text_equal(cJSON_GetStringValue(value), other);
}

/* NULL if the setting is fine. */
static const char *find_want(const cJSON *setting)
{
    const char *key = setting->string;
    if (text_equal(key, "missing") || text_equal(key, "columns"))
        return is_list_of_strings(setting) ? NULL : "a list of strings; put numbers in quotes";
    if (text_equal(key, "skipRows") || text_equal(key, "headerRows"))
        return cJSON_IsNumber(setting) && setting->valuedouble >= 0 ? NULL : "a count";
    if (text_equal(key, "header"))
        return cJSON_IsBool(setting) ? NULL : "true or false";
    if (text_equal(key, "types"))
        return cJSON_IsObject(setting) ? NULL : "a map such as {zip: text}";
    if (text_equal(key, "decimal"))
        return is_either(setting, ".", ",") ? NULL : "\".\" or \",\"";
    if (text_equal(key, "escape"))
        return is_either(setting, "backslash", "none") ? NULL : "backslash or none";
    if (text_equal(key, "dates"))
        return is_either(setting, "dayFirst", "monthFirst") ? NULL : "dayFirst or monthFirst";
    return NULL;
}

ls_status guess_check_settings(const cJSON *settings, struct ls_error *err)
{
    const cJSON *setting;
    cJSON_ArrayForEach(setting, settings)
        if (find_want(setting))
            return ls_fail(err, LS_INVALID, "data.csv.%s must be %s", setting->string, find_want(setting));
    return LS_OK;
}

const cJSON *guess_given_missing(const struct table_request *request)
{
    const cJSON *given = json_get(request->csv, "missing");
    return given ? given : request->missing;
}

ls_status guess_overrule(const cJSON *settings, const char *name, struct value_type *type,
                         struct ls_error *err)
{
    const char *order = json_string(settings, "dates", NULL);
    if (order)
        type->order = text_equal(order, "dayFirst") ? DATE_DAY_FIRST : DATE_MONTH_FIRST;
    const cJSON *declared = json_member(json_get(settings, "types"), name);
    if (!declared)
        return LS_OK;
    type->declared = type->rounds = true;
    if (text_equal(cJSON_GetStringValue(declared), kinds[type->kind].name))
        return LS_OK;
    for (size_t kind = 0; kind < LS_COUNT(kinds); kind++) {
        type->kind = (enum value_kind)kind;
        if (text_equal(cJSON_GetStringValue(declared), kinds[kind].name))
            return LS_OK;
    }
    return ls_fail(err, LS_INVALID,
                   "data.csv.types: %s must be number, integer, boolean, date, timestamp or text", name);
}

void guess_describe(const struct value_type *type, struct field *field)
{
    field->element = kinds[type->kind].element;
    field->meaning = kinds[type->kind].meaning;
    field->scale = type->kind == KIND_TIMESTAMP ? DATE_SCALE : 0;
    field->guessed = field->form == FORM_SINGLE;
    field->stored = text_format("%s%s", field->form == FORM_LIST ? "list of " : "", kinds[type->kind].name);
}

void guess_free_fields(struct field *fields, size_t count)
{
    for (size_t i = 0; fields && i < count; i++) {
        free(fields[i].name);
        free(fields[i].stored);
        free(fields[i].refusal);
    }
    free(fields);
}
