#include "store/rows.h"

#include <ctype.h>
#include <string.h>

const char *row_readable(enum store_kind kind, const char *value, char room[ROW_ROOM_SIZE])
{
    if (kind == STORE_BOOLEAN)
        return value[0] == 't' ? "true" : "false";
    const char *space = kind == STORE_TIME && text_ends_with(value, "+00") ? strchr(value, ' ') : NULL;
    if (!space || strlen(value) >= ROW_ROOM_SIZE)
        return value;
    char *end = mempcpy(room, value, strlen(value) - strlen("+00"));
    memcpy(end, "Z", sizeof "Z");
    room[space - value] = 'T';
    return room;
}

void row_write_json(struct text *out, const struct row *row)
{
    char room[ROW_ROOM_SIZE];
    for (size_t i = 0; i < row->count; i++) {
        enum store_kind kind = row->columns[i].kind;
        const char *value = row->values[i] ? row_readable(kind, row->values[i], room) : "null";
        bool finite = kind == STORE_NUMBER && isdigit((unsigned char)value[value[0] == '-']);
        text_add(out, i ? ", " : "");
        json_write_string(out, row->columns[i].name);
        text_add(out, ": ");
        if (!row->values[i] || finite || kind == STORE_BOOLEAN || kind == STORE_JSON)
            text_add(out, value);
        else
            json_write_string(out, value);
    }
}

static void write_csv_field(struct text *out, enum store_kind kind, const char *value, bool exact)
{
    char room[ROW_ROOM_SIZE];
    if (!exact)
        value = row_readable(kind, value, room);
    bool formula = !exact && kind == STORE_TEXT && *value && strchr("=+-@\t\r", *value);
    bool quoted = !*value || strpbrk(value, ",\"\r\n");
    text_add(out, quoted ? "\"" : "");
    text_add(out, formula ? "'" : "");
    for (const char *quote; (quote = strchr(value, '"')); value = quote + 1)
        text_printf(out, "%.*s\"\"", (int)(quote - value), value);
    text_add(out, value);
    text_add(out, quoted ? "\"" : "");
}

void row_write_csv(struct text *out, const struct row *row, bool exact)
{
    size_t start = out->length;
    for (size_t i = 0; i < row->count; i++) {
        text_add(out, i ? "," : "");
        if (!row->values)
            write_csv_field(out, STORE_TEXT, row->columns[i].name, exact);
        else if (row->values[i])
            write_csv_field(out, row->columns[i].kind, row->values[i], exact);
    }
    /* Readers skip an empty line, and with it a row that is one NULL. */
    if (out->length == start)
        text_add(out, "\"\"");
}
