#include "worker/graph/import/edge_line.h"

#include <string.h>

static inline void add_cell(struct edge_line *line, const char *begin, const char *end)
{
    if (line->count < EDGE_MOST_CELLS)
        line->cells[line->count] = (struct string){ begin, (size_t)(end - begin) };
    line->count++;
    line->width = end > begin ? line->count : line->width;
}

static inline bool is_blank(char c)
{
    return c == ' ' || c == '\t';
}

static void split_at_blanks(struct edge_line *line, const char *at, const char *end)
{
    while (at < end) {
        const char *begin = at;
        while (at < end && !is_blank(*at))
            at++;
        if (at > begin)
            add_cell(line, begin, at);
        at++;
    }
}

static void split_at_separators(struct edge_line *line, const char *at, const char *end,
                                struct edge_dialect dialect)
{
    while (at <= end) {
        const char *begin = at, *stop = memchr(at, dialect.csv.separator, (size_t)(end - at));
        stop = stop ? stop : end;
        at = stop + 1;
        while (dialect.padded && begin < stop && *begin == ' ')
            begin++;
        while (dialect.padded && begin < stop && stop[-1] == ' ')
            stop--;
        add_cell(line, begin, stop);
    }
}

/* The table's reader trims within quotes too, and a name must stay as it is. */
static void widen_to_quotes(struct string *text)
{
    while (text->data[-1] != '"')
        text->data--, text->length++;
    while (text->data[text->length] != '"')
        text->length++;
}

static void split_quoted(struct edge_line *line, const char *end, struct csv_dialect dialect)
{
    struct csv_walk walk = { .at = line->begin, .end = end, .dialect = dialect };
    bool escaped = false;
    while (csv_walk_next(&walk)) {
        struct string text = walk.cell.text;
        if (walk.cell.quoted)
            widen_to_quotes(&text);
        escaped |= walk.cell.quoted;
        line->stray |= walk.cell.stray;
        add_cell(line, text.data, text.data + text.length);
    }
    line->unclosed = walk.cell.unclosed;
    line->next = walk.at;
    if (!escaped || line->unclosed)
        return;
    line->lines = csv_count_lines(line->begin, line->next);
    line->unescaped.length = 0; /* A copy of the line is room enough, and puts a mark after each cell. */
    text_append(&line->unescaped, line->begin, (size_t)(line->next - line->begin));
    for (size_t i = 0; i < LS_MIN(line->count, (size_t)EDGE_MOST_CELLS); i++) {
        struct csv_cell cell = { line->cells[i], .quoted = true, .backslashes = dialect.backslashes };
        if (cell.text.length == 0 || cell.text.data == line->begin || cell.text.data[-1] != '"')
            continue;
        char *copy = line->unescaped.data + (cell.text.data - line->begin);
        line->cells[i] = (struct string){ copy, csv_unquote(&cell, copy) };
        copy[line->cells[i].length] = '\0';
    }
}

void edge_line_split(struct edge_line *line, const char *at, const char *end, struct edge_dialect dialect)
{
    line->begin = at;
    line->count = line->width = 0;
    line->lines = 1;
    line->unclosed = line->stray = false;
    if (dialect.quotes) {
        split_quoted(line, end, dialect.csv);
        return;
    }
    const char *stop = rawmemchr(at, '\n');
    line->next = stop + 1;
    while (stop > at && stop[-1] == '\r')
        stop--;
    if (dialect.csv.separator == ' ')
        split_at_blanks(line, at, stop);
    else
        split_at_separators(line, at, stop, dialect);
}

void edge_line_free(struct edge_line *line)
{
    text_free(&line->unescaped);
}

bool edge_line_is_blank(const char *at)
{
    if (*at > ' ' && *at != '`')
        return false;
    if (text_starts_with(at, "```"))
        at += 3 + strspn(at + 3, "abcdefghijklmnopqrstuvwxyz");
    return at[strspn(at, " \t\r")] == '\n';
}
