/* The rows that a cursor over text has parsed, column by column. */
#pragma once

#include "worker/data/reader.h"
#include "worker/data/text/ranges.h"
#include "worker/data/text/values.h"

/* Where one picked column goes. */
struct slot {
    union {
        uint8_t *bytes;
        int64_t *integers;
        double *doubles;
        struct string *strings;
    } values;
    struct value_type type;
    bool has_gaps;
    uint8_t *gaps;
    struct slot *also;  /* Another pick of the same field. */
    size_t set_on_line; /* For formats whose rows may leave columns out; from 1. */
    /* For lists, whose elements take the place of `values`. */
    uint32_t *starts;
    struct text elements, element_gaps;
};

struct sheet {
    struct reader_cursor base;
    struct range range;
    size_t count, capacity;
    size_t *lines;          /* [capacity]: range.line at each row. */
    struct slot **by_field; /* NULL for a field that is not picked. */
    struct slot *slots;
    struct column *columns;
    struct field *text_fields; /* For the picks as text. */
    size_t pick_count;
    char *unescaped, *unescaped_end; /* Has room for all of the range's present lines. */
    size_t unescaped_room;
    char **composed; /* Strings that the present rows point to. */
    size_t composed_count, composed_room;
};

/* Parses the record at range.at as row `count`, or passes it if it is no row, and advances. Leaves range.at
 * alone if the record goes on past range.end. */
typedef ls_status sheet_parser(struct sheet *sheet, struct ls_error *err);

/* `types` has one for each of the reader's fields. */
LS_MUST_USE ls_status sheet_open(const struct reader *reader, const struct ranges *file,
                                 const struct value_type *types, size_t part, const struct table_pick *picks,
                                 size_t pick_count, struct reader_cursor **out, struct ls_error *err);
LS_MUST_USE ls_status sheet_read(struct sheet *sheet, sheet_parser *parse, size_t most, struct rows *out,
                                 struct ls_error *err);
void sheet_blame(const struct reader_cursor *cursor, size_t row, struct ls_error *err);
void sheet_close(struct reader_cursor *cursor);

/* The text with its accents composed. It lasts as long as the present rows. */
struct string sheet_compose(struct sheet *sheet, struct string text);

/* Each sets row `count` of the slot, and of those that follow through `also`. */
void sheet_put_gap(const struct sheet *sheet, struct slot *slot);
LS_MUST_USE ls_status sheet_put(struct sheet *sheet, struct slot *slot, struct string text,
                                const struct spelling *spelling, struct ls_error *err);
