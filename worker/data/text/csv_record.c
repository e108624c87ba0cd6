#include "worker/data/text/csv_record.h"

#include <string.h>

#include "worker/data/text/ranges.h"

static bool is_padding(char c, char separator)
{
    return c == ' ' || c == '\r' || (c == '\t' && separator != '\t');
}

/* Spreadsheets leave no-break spaces around numbers. */
static bool is_no_break(const char *at)
{
    return at[0] == '\xc2' && at[1] == '\xa0';
}

bool csv_is_escaped(const char *begin, const char *at)
{
    const char *run = at;
    while (run > begin && run[-1] == '\\')
        run--;
    return (at - run) % 2;
}

static const char *closing_quote(const char *opening, const char *end, bool backslashes)
{
    for (const char *at = opening + 1; (at = memchr(at, '"', (size_t)(end - at))); at++) {
        if (backslashes && csv_is_escaped(opening, at))
            continue;
        if (at[1] != '"')
            return at;
        at++;
    }
    return NULL;
}

static inline struct string trim(const char *begin, const char *end)
{
    while (begin < end && (is_padding(*begin, 0) || is_no_break(begin)))
        begin += is_no_break(begin) ? 2 : 1;
    while (begin < end && (is_padding(end[-1], 0) || (end - begin > 1 && is_no_break(end - 2))))
        end -= end[-1] == '\xa0' ? 2 : 1;
    return (struct string){ begin, (size_t)(end - begin) };
}

const char *csv_read_cell(const char *at, const char *end, struct csv_dialect dialect, struct csv_cell *out)
{
    char separator = dialect.separator;
    while (is_padding(*at, separator))
        at++;
    const char *begin = at, *quote = *at == '"' ? closing_quote(at, end, dialect.backslashes) : NULL;
    if (*at == '"' && !quote) {
        *out = (struct csv_cell){ .text = { at, 1 }, .last = true, .unclosed = true };
        return end;
    }
    const char *after = at = quote ? quote + 1 : at;
    while (*at != separator && *at != '\n')
        at++;
    *out = (struct csv_cell){ .text = trim(after, at) };
    if (quote) {
        out->quoted = out->text.length == 0;
        out->backslashes = out->quoted && dialect.backslashes;
        out->stray = !out->quoted && memchr(begin, '\n', (size_t)(quote - begin));
        out->text = out->quoted ? trim(begin + 1, quote) : trim(begin, at);
    }
    if (separator == ' ' && *at == ' ') {
        while (is_padding(at[1], ' '))
            at++;
        at += at[1] == '\n';
    }
    out->last = *at == '\n';
    return at + 1;
}

size_t csv_unquote(const struct csv_cell *cell, char *out)
{
    size_t length = 0;
    for (const char *at = cell->text.data, *end = at + cell->text.length; at < end; at++) {
        if (cell->quoted && at + 1 < end)
            at += *at == '"' || (*at == '\r' && at[1] == '\n') ||
                  (cell->backslashes && *at == '\\' && (at[1] == '"' || at[1] == '\\'));
        out[length++] = *at;
    }
    return length;
}

struct csv_walk csv_walk_start(const char *record, const char *end, struct csv_dialect dialect)
{
    return (struct csv_walk){ .at = range_skip_mark(record), .end = end, .dialect = dialect };
}

bool csv_walk_next(struct csv_walk *walk)
{
    if (walk->cell.last)
        return false;
    walk->at = csv_read_cell(walk->at, walk->end, walk->dialect, &walk->cell);
    return true;
}

bool csv_has_escape(const char *begin, const char *end)
{
    return memmem(begin, (size_t)(end - begin), "\\\"", 2) != NULL;
}

bool csv_misquotes(const char *begin, const char *end, bool whole, struct csv_dialect dialect)
{
    struct csv_cell cell;
    for (const char *at = range_skip_mark(begin); at < end;) {
        at = csv_read_cell(at, end, dialect, &cell);
        if (cell.unclosed ? whole : !cell.quoted && memchr(cell.text.data, '"', cell.text.length))
            return true;
    }
    return false;
}

size_t csv_count_lines(const char *begin, const char *end)
{
    size_t count = 0;
    for (const char *at = begin; (at = memchr(at, '\n', (size_t)(end - at))); at++)
        count++;
    return count;
}

bool csv_repeats(const char *at, const char *end, struct string record)
{
    if (record.length == 0 || *at != *record.data || (size_t)(end - at) <= record.length ||
        memcmp(at, record.data, record.length) != 0)
        return false;
    at += record.length;
    return at[strspn(at, "\r")] == '\n';
}
