#include <string.h>

#include "worker/data/number.h"
#include "worker/data/text/jsonl.h"
#include "worker/data/text/jsonl_scan.h"

static ls_status put_element(struct slot *slot, const struct token *element, const struct spelling *spelling,
                             struct ls_error *err)
{
    union value value = { 0 };
    bool gap = element->kind == TOKEN_NULL;
    if (element->kind == TOKEN_LIST || element->kind == TOKEN_OBJECT)
        return ls_fail(err, LS_INVALID, "has a nested list or object, unlike the first rows");
    if (!gap && value_parse(element->text, &slot->type, spelling, &value, &gap, err) != LS_OK)
        return LS_INVALID;
    text_append(&slot->elements, &value, slot->type.kind == KIND_BOOLEAN ? sizeof value.byte : sizeof value);
    text_append(&slot->element_gaps, &gap, 1);
    return LS_OK;
}

static ls_status put_list(const struct sheet *sheet, struct slot *slot, const struct token *list,
                          const struct spelling *spelling, struct ls_error *err)
{
    if (list->kind != TOKEN_LIST)
        return ls_fail(err, LS_INVALID, "is not a list, unlike in the first rows");
    ls_status rc = LS_OK;
    for (; slot && rc == LS_OK; slot = slot->also) {
        struct jsonl_scan scan = { .at = list->text.data };
        struct token element;
        while (rc == LS_OK && (rc = jsonl_next_element(&scan, &element, err)) == LS_OK && !scan.done)
            rc = put_element(slot, &element, spelling, err);
        slot->starts[sheet->count + 1] = (uint32_t)slot->element_gaps.length;
    }
    return rc;
}

static ls_status put_value(struct sheet *sheet, struct slot *slot, struct token *value,
                           const struct spelling *spelling, struct ls_error *err)
{
    const char *end = value->text.data + value->text.length;
    if (value->kind == TOKEN_BARE && slot->type.kind == KIND_NUMBER && !slot->starts && !slot->also &&
        !spelling->missing && (slot->type.rounds || value->text.length <= 15) &&
        number_parse_double(value->text.data, '.', slot->values.doubles + sheet->count) == end)
        return LS_OK;
    if (value->escaped && jsonl_unescape(value, &sheet->unescaped_end, err) != LS_OK)
        return LS_INVALID;
    bool python_gap =
        value->kind == TOKEN_BARE && value_is_gap_word(value->text); /* It writes NaN for any type. */
    if (value->kind == TOKEN_NULL || python_gap ||
        (value->text.length && value_is_missing(spelling, value->text))) {
        sheet_put_gap(sheet, slot);
        return LS_OK;
    }
    if (slot->starts)
        return put_list(sheet, slot, value, spelling, err);
    if (value->kind >= TOKEN_LIST && !(slot->type.kind == KIND_TEXT && slot->type.declared))
        return ls_fail(
            err, LS_INVALID,
            "holds a list or an object, unlike in the first rows; make the column text in data.csv.types");
    return sheet_put(sheet, slot, value->text, spelling, err);
}

static ls_status blame_key(struct string key, struct ls_error *err)
{
    char shown[EXCERPT_SIZE];
    return ls_wrap(err, LS_INVALID, "key \"%s\"", excerpt(shown, key.data, key.length));
}

/* *field is the previous member's, as most lines keep to one order. */
static ls_status put_member(struct sheet *sheet, struct token *key, struct token *value, ptrdiff_t *field,
                            struct ls_error *err)
{
    const struct jsonl_columns *columns = ((const struct jsonl *)sheet->base.reader)->columns;
    if (key->escaped && jsonl_unescape(key, &sheet->unescaped_end, err) != LS_OK)
        return LS_INVALID;
    if ((size_t)++ * field >= columns->count || !name_is(&columns->fields[*field], key->text))
        *field = name_index_find(&columns->index, columns->fields, sheet_compose(sheet, key->text));
    if (*field < 0 && !columns->closed && value->kind != TOKEN_NULL) {
        ls_error_set(err, "is not among the first rows' keys; give it a type in data.csv.types, or list the "
                          "columns to use in data.features");
        return blame_key(key->text, err);
    }
    struct slot *slot = *field < 0 ? NULL : sheet->by_field[*field];
    if (!slot)
        return LS_OK;
    if (slot->set_on_line == sheet->range.line + 1) {
        ls_error_set(err, "appears twice");
        return blame_key(key->text, err);
    }
    for (struct slot *it = slot; it; it = it->also)
        it->set_on_line = sheet->range.line + 1;
    return put_value(sheet, slot, value, &columns->spelling, err) == LS_OK ? LS_OK
                                                                           : blame_key(key->text, err);
}

static ls_status parse_line(struct sheet *sheet, struct ls_error *err)
{
    struct range *range = &sheet->range;
    struct jsonl_scan scan = { 0 };
    const char *next = NULL;
    ls_status rc = jsonl_start_line(range->at, &scan.at, err);
    if (rc != LS_OK || !scan.at)
        return rc == LS_OK ? range_pass_lines(range, range->line + 1, err) : rc;
    struct token key, value;
    for (ptrdiff_t field = -1;
         rc == LS_OK && (rc = jsonl_next_member(&scan, &key, &value, err)) == LS_OK && !scan.done;)
        rc = put_member(sheet, &key, &value, &field, err);
    if (rc == LS_OK)
        rc = jsonl_end_line(&scan, &next, err);
    if (rc != LS_OK)
        return rc;
    range->at = next;
    range->line++;
    for (struct slot *slot = sheet->slots; slot < sheet->slots + sheet->pick_count; slot++)
        if (slot->set_on_line != range->line)
            sheet_put_gap(sheet, slot);
    sheet->count++;
    return LS_OK;
}

ls_status jsonl_read_rows(struct reader_cursor *cursor, size_t most, struct rows *out, struct ls_error *err)
{
    return sheet_read((struct sheet *)cursor, parse_line, most, out, err);
}
