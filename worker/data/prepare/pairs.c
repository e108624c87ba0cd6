#include "worker/data/prepare/pairs.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

#include "worker/data/number.h"
#include "worker/data/prepare/cells.h"
#include "worker/data/prepare/dictionary.h"

/* From here on, spreadsheets show a whole number as 1.23457E+11, and save it so. */
#define SPREADSHEET_ROUNDS 1e11

static size_t count_digits(struct string text, size_t from)
{
    size_t at = from;
    while (at < text.length && is_digit(text.data[at]))
        at++;
    return at - from;
}

static struct string spell_whole(double value, char room[TEXT_NUMBER_SIZE])
{
    snprintf(room, TEXT_NUMBER_SIZE, "%lld", (long long)value);
    return string_of(room);
}

static ls_status refuse_rounded(struct string spelling, struct ls_error *err)
{
    char shown[EXCERPT_SIZE];
    return ls_fail(err, LS_INVALID,
                   "the id %s has been rounded, so it may stand for several; store ids as integers or text",
                   excerpt(shown, spelling.data, spelling.length));
}

/* R writes 100000 as 1e+05, and NumPy 7 as 7.000e+00. `decimals` is how many digits follow the point. */
static ls_status respell_scientific(struct string *text, size_t decimals, bool is_capital,
                                    char room[TEXT_NUMBER_SIZE], struct ls_error *err)
{
    double value = 0;
    if (!spelling_to_number(*text, &value) || value != trunc(value))
        return LS_OK;
    bool is_cut =
        is_capital && fabs(value) >= SPREADSHEET_ROUNDS && (double)decimals < floor(log10(fabs(value)));
    if (is_cut || fabs(value) >= 0x1p53)
        return refuse_rounded(*text, err);
    *text = spell_whole(value, room);
    return LS_OK;
}

/* Other text stays as it is, so 007 is not 7. */
static ls_status respell(struct string *text, bool is_decimal, char room[TEXT_NUMBER_SIZE],
                         struct ls_error *err)
{
    const char *at = text->data;
    size_t sign = text->length && *at == '-', point = sign + count_digits(*text, sign);
    if (point == sign || point == text->length)
        return LS_OK;
    size_t decimals = at[point] == '.' || at[point] == ',' ? count_digits(*text, point + 1) : 0;
    size_t end = decimals ? point + 1 + decimals : point, zeros = 0;
    while (zeros < decimals && at[point + 1 + zeros] == '0')
        zeros++;
    if (end == text->length && zeros == decimals && (is_decimal || decimals != 3)) /* 1,000 is not 1. */
        text->length = point;
    else if (point == sign + 1 && end + 2 < text->length && (at[end] == 'e' || at[end] == 'E') &&
             at[end + 1] == '+')
        return respell_scientific(text, decimals, at[end] == 'E', room, err);
    return LS_OK;
}

static ls_status spell_element(const struct column *column, size_t at, char room[TEXT_NUMBER_SIZE],
                               struct string *out, struct ls_error *err)
{
    enum element element = column->field->element;
    *out = cell_spelling(column, at, room);
    if (element == ELEMENT_STRING && column->field->meaning != MEANING_BINARY)
        return respell(out, column->field->meaning == MEANING_DECIMAL, room, err);
    if (element == ELEMENT_BYTE && column->field->meaning == MEANING_PIXEL)
        *out = spell_whole(column->values.bytes[at], room);
    if (element != ELEMENT_FLOAT && element != ELEMENT_DOUBLE)
        return LS_OK;
    double value = element == ELEMENT_FLOAT ? column->values.floats[at] : column->values.doubles[at];
    if (fabs(value) >= (element == ELEMENT_FLOAT ? 0x1p24 : 0x1p53))
        return refuse_rounded(*out, err);
    if (isnan(value))
        out->length = 0;
    else if (fabs(value) >= 1e15 && value == trunc(value))
        *out = spell_whole(value, room);
    return LS_OK;
}

ls_status pairs_spell(const struct selection *selection, size_t i, enum id_side side,
                      char room[TEXT_NUMBER_SIZE], struct string *out, struct ls_error *err)
{
    bool is_list = selection->columns->field->form == FORM_LIST;
    const struct column *column = &selection->columns[is_list ? 0 : side];
    size_t row = selection_row(selection, i), at = is_list ? column->starts[row] + side : row;
    ls_status rc = LS_OK;
    *out = (struct string){ "", 0 };
    if (column->gaps && column->gaps[row])
        return LS_OK;
    if (is_list && column->starts[row + 1] - column->starts[row] != SIDE_COUNT)
        rc = ls_fail(err, LS_INVALID, "has %u values, where a user and an item are two",
                     column->starts[row + 1] - column->starts[row]);
    else if (!is_list || !column->element_gaps || !column->element_gaps[at])
        rc = spell_element(column, at, room, out, err);
    return rc == LS_OK ? rc : selection_blame(selection, i, column->field->name, err);
}

/* Puts the numbers of the row's known ids in `numbers`, rising. */
static ls_status look_up(const struct ids *ids, const struct selection *selection, size_t i,
                         uint32_t numbers[SIDE_COUNT], size_t *count, struct ls_error *err)
{
    *count = 0;
    for (enum id_side side = 0; side < SIDE_COUNT; side++) {
        char room[TEXT_NUMBER_SIZE];
        struct string spelling;
        if (pairs_spell(selection, i, side, room, &spelling, err) != LS_OK)
            return LS_INVALID;
        ptrdiff_t number = ids_find(ids, side, spelling);
        if (number >= 0)
            numbers[(*count)++] = (uint32_t)number;
    }
    if (*count == 2 && numbers[0] > numbers[1]) {
        uint32_t greater = numbers[0];
        numbers[0] = numbers[1];
        numbers[1] = greater;
    }
    return LS_OK;
}

ls_status pairs_append(const struct plan *plan, const struct selection *selection, struct builder *out,
                       struct ls_error *err)
{
    struct dataset *set = &out->set;
    set->layout = DATASET_SPARSE;
    set->features = plan->features;
    ls_status rc = builder_reserve(out, selection->count, SIDE_COUNT * selection->count, err);
    for (size_t i = 0, at = builder_cells(out); i < selection->count && rc == LS_OK; i++) {
        size_t count = 0;
        rc = look_up(plan->ids, selection, i, set->columns + at, &count, err);
        while (count-- > 0)
            set->values[at++] = 1;
        set->row_starts[++set->rows] = at;
    }
    return rc;
}

ls_status pairs_count(const struct plan *plan, const struct selection *selection, uint64_t *entries,
                      uint64_t *unseen, struct ls_error *err)
{
    ls_status rc = LS_OK;
    for (size_t i = 0; i < selection->count && rc == LS_OK; i++) {
        uint32_t numbers[SIDE_COUNT];
        size_t count = 0;
        rc = look_up(plan->ids, selection, i, numbers, &count, err);
        *entries += count;
        *unseen += count < SIDE_COUNT;
    }
    return rc;
}
