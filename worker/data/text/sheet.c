#include "worker/data/text/sheet.h"

#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "worker/data/text/accents.h"

/* A read fits the processor's second cache. */
enum { MOST_CELLS = 64 << 10, MOST_ROWS = 4096 };

static void add_slot(struct sheet *sheet, size_t index, struct table_pick pick, struct value_type type)
{
    const struct field *field = &sheet->base.reader->schema.fields[pick.field];
    if (pick.as_text && field->guessed && type.kind != KIND_TEXT) {
        if (!sheet->text_fields)
            sheet->text_fields = memory_new(sheet->pick_count, sizeof *sheet->text_fields);
        sheet->text_fields[index] = (struct field){ .name = field->name,
                                                    .stored = field->stored,
                                                    .guessed = true,
                                                    .element = ELEMENT_STRING,
                                                    .meaning = MEANING_TEXT };
        field = &sheet->text_fields[index];
        type.kind = KIND_TEXT;
    }
    struct slot *slot = &sheet->slots[index];
    *slot = (struct slot){ .type = type,
                           .gaps = memory_new(sheet->capacity, 1),
                           .also = sheet->by_field[pick.field] };
    if (field->form == FORM_LIST)
        slot->starts = memory_new(sheet->capacity + 1, sizeof *slot->starts);
    else
        slot->values.bytes =
            memory_new(sheet->capacity, type.kind == KIND_TEXT ? sizeof(struct string) : sizeof(union value));
    sheet->by_field[pick.field] = slot;
    sheet->columns[index] =
        (struct column){ .field = field, .starts = slot->starts, .values.bytes = slot->values.bytes };
}

ls_status sheet_open(const struct reader *reader, const struct ranges *file, const struct value_type *types,
                     size_t part, const struct table_pick *picks, size_t pick_count,
                     struct reader_cursor **out, struct ls_error *err)
{
    struct sheet *sheet = memory_new(1, sizeof *sheet);
    sheet->base.reader = reader;
    sheet->pick_count = pick_count;
    sheet->capacity = LS_MIN(MOST_CELLS / (pick_count + 1) + 1, (size_t)MOST_ROWS);
    sheet->lines = memory_new(sheet->capacity, sizeof *sheet->lines);
    sheet->by_field = memory_new(reader->schema.field_count + 1, sizeof(struct slot *));
    sheet->slots = memory_new(pick_count + 1, sizeof *sheet->slots);
    sheet->columns = memory_new(pick_count + 1, sizeof *sheet->columns);
    for (size_t i = 0; i < pick_count; i++)
        add_slot(sheet, i, picks[i], types[picks[i].field]);
    ls_status rc = range_open(file, part, &sheet->range, err);
    if (rc == LS_OK)
        *out = &sheet->base;
    else
        sheet_close(&sheet->base);
    return rc;
}

struct string sheet_compose(struct sheet *sheet, struct string text)
{
    char *composed = accents_compose(&text);
    if (!composed)
        return text;
    if (sheet->composed_count == sheet->composed_room) {
        sheet->composed_room = 2 * sheet->composed_room + 16;
        sheet->composed = memory_resize(sheet->composed, sheet->composed_room, sizeof *sheet->composed);
    }
    sheet->composed[sheet->composed_count++] = composed;
    return text;
}

static void forget_composed(struct sheet *sheet)
{
    while (sheet->composed_count > 0)
        free(sheet->composed[--sheet->composed_count]);
}

static void clear(struct sheet *sheet)
{
    forget_composed(sheet);
    for (struct slot *slot = sheet->slots; slot < sheet->slots + sheet->pick_count; slot++) {
        if (slot->has_gaps)
            memset(slot->gaps, 0, sheet->capacity);
        slot->has_gaps = false;
        slot->elements.length = slot->element_gaps.length = 0;
    }
    sheet->count = 0;
    size_t room = (size_t)(sheet->range.end - sheet->range.at) + 1;
    if (sheet->unescaped_room < room) {
        free(sheet->unescaped);
        sheet->unescaped_room = room + room / 4;
        sheet->unescaped = memory_resize(NULL, sheet->unescaped_room, 1);
    }
    sheet->unescaped_end = sheet->unescaped;
}

static void publish(struct sheet *sheet, struct rows *out)
{
    for (size_t i = 0; i < sheet->pick_count; i++) {
        struct slot *slot = &sheet->slots[i];
        struct column *column = &sheet->columns[i];
        column->gaps = slot->has_gaps ? slot->gaps : NULL;
        if (!slot->starts)
            continue;
        text_add(&slot->elements, "");
        column->values.bytes = (const uint8_t *)slot->elements.data;
        bool any = slot->element_gaps.length && memchr(slot->element_gaps.data, 1, slot->element_gaps.length);
        column->element_gaps = any ? (const uint8_t *)slot->element_gaps.data : NULL;
    }
    *out = (struct rows){ .count = sheet->count, .columns = sheet->columns };
}

ls_status sheet_read(struct sheet *sheet, sheet_parser *parse, size_t most, struct rows *out,
                     struct ls_error *err)
{
    struct range *range = &sheet->range;
    most = LS_MIN(most, sheet->capacity);
    clear(sheet);
    while (sheet->count < most) {
        const char *before = range->at;
        sheet->lines[sheet->count] = range->line;
        if (before < range->end && parse(sheet, err) != LS_OK)
            return range_refuse(range, range->line, err);
        if (range->at != before)
            continue;
        if (sheet->count > 0 || range->ended) /* The rows point into the lines, which a fill moves. */
            break;
        ls_status rc = range_fill(range, err);
        if (rc != LS_OK)
            return rc;
        clear(sheet);
    }
    publish(sheet, out);
    return LS_OK;
}

void sheet_blame(const struct reader_cursor *cursor, size_t row, struct ls_error *err)
{
    const struct sheet *sheet = (const struct sheet *)cursor;
    range_blame(&sheet->range, sheet->lines[row], err);
}

void sheet_close(struct reader_cursor *cursor)
{
    struct sheet *sheet = (struct sheet *)cursor;
    for (struct slot *slot = sheet->slots; slot < sheet->slots + sheet->pick_count; slot++) {
        free(slot->values.bytes);
        free(slot->gaps);
        free(slot->starts);
        text_free(&slot->elements);
        text_free(&slot->element_gaps);
    }
    range_close(&sheet->range);
    forget_composed(sheet);
    free(sheet->composed);
    free(sheet->lines);
    free(sheet->by_field);
    free(sheet->slots);
    free(sheet->columns);
    free(sheet->text_fields);
    free(sheet->unescaped);
    free(sheet);
}

static void put_gap(size_t row, struct slot *slot)
{
    slot->gaps[row] = slot->has_gaps = true;
    if (slot->starts)
        slot->starts[row + 1] = slot->starts[row];
    else if (slot->type.kind == KIND_TEXT)
        slot->values.strings[row] = (struct string){ "", 0 };
}

void sheet_put_gap(const struct sheet *sheet, struct slot *slot)
{
    for (; slot; slot = slot->also)
        put_gap(sheet->count, slot);
}

ls_status sheet_put(struct sheet *sheet, struct slot *slot, struct string text,
                    const struct spelling *spelling, struct ls_error *err)
{
    for (size_t row = sheet->count; slot; slot = slot->also) {
        union value value = { 0 };
        bool gap = text.length == 0;
        if (slot->type.kind == KIND_TEXT)
            slot->values.strings[row] = sheet_compose(sheet, text);
        else if (!gap && value_parse(text, &slot->type, spelling, &value, &gap, err) != LS_OK)
            return LS_INVALID;
        else if (gap)
            put_gap(row, slot);
        else if (slot->type.kind == KIND_BOOLEAN)
            slot->values.bytes[row] = value.byte;
        else
            memcpy(slot->values.integers + row, &value, sizeof value);
    }
    return LS_OK;
}
