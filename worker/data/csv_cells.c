#include "worker/data/csv_cells.h"

#include <string.h>
#include <strings.h>

#include "worker/data/number.h"

static bool is_padding(char c, char delimiter)
{
    return c == ' ' || c == '\r' || (c == '\t' && delimiter != '\t');
}

/* Spreadsheets leave no-break spaces around numbers. */
static bool is_no_break(const char *at)
{
    return at[0] == '\xc2' && at[1] == '\xa0';
}

static const char *closing_quote(const char *opening, const char *end)
{
    for (const char *at = opening + 1; (at = memchr(at, '"', (size_t)(end - at))); at += 2)
        if (at + 1 == end || at[1] != '"')
            return at;
    return NULL;
}

static void set_trimmed(struct cell *cell, const char *begin, const char *end)
{
    while (begin < end && (is_padding(*begin, 0) || is_no_break(begin)))
        begin += is_no_break(begin) ? 2 : 1;
    while (begin < end && (is_padding(end[-1], 0) || (end - begin > 1 && is_no_break(end - 2))))
        end -= end[-1] == '\xa0' ? 2 : 1;
    cell->text = begin;
    cell->length = (size_t)(end - begin);
}

const char *csv_cell(const char *at, const char *end, char delimiter, struct cell *out)
{
    while (is_padding(*at, delimiter))
        at++;
    const char *begin = at, *quote = *at == '"' ? closing_quote(at, end) : NULL;
    if (*at == '"' && !quote) {
        *out = (struct cell){ .text = at, .length = 1, .last = true, .unclosed = true };
        return end;
    }
    const char *after = at = quote ? quote + 1 : at;
    while (*at != delimiter && *at != '\n')
        at++;
    set_trimmed(out, after, at);
    if (quote && out->length == 0)
        set_trimmed(out, begin + 1, quote);
    else if (quote)
        set_trimmed(out, begin, at);
    if (delimiter == ' ' && *at == ' ') {
        while (is_padding(at[1], ' '))
            at++;
        at += at[1] == '\n';
    }
    out->last = *at == '\n';
    out->unclosed = false;
    return at + 1;
}

/* Elsewhere than at the start of a cell, a quote is an inch mark. */
static bool opens_cell(char delimiter, const char *begin, const char *quote)
{
    const char *at = quote;
    while (at > begin && at[-1] != delimiter && is_padding(at[-1], delimiter))
        at--;
    if (at - begin >= 3 && memcmp(at - 3, "\xef\xbb\xbf", 3) == 0)
        return at - 3 == begin || at[-4] == '\n';
    return at == begin || at[-1] == delimiter || at[-1] == '\n';
}

const char *csv_cut(char delimiter, const char *begin, const char *from, const char *end)
{
    for (const char *at = begin, *newline = NULL;;) {
        if (!newline || newline < at) {
            from = LS_MAX(from, at);
            newline = memchr(from, '\n', (size_t)(end - from));
        }
        if (!newline)
            return NULL;
        const char *quote = memchr(at, '"', (size_t)(newline - at));
        if (!quote)
            return newline + 1;
        if (opens_cell(delimiter, begin, quote) && !(quote = closing_quote(quote, end)))
            return NULL;
        at = quote + 1;
    }
}

bool csv_is_one_of(const struct cell *cell, const char *const *words)
{
    for (; *words; words++)
        if (strlen(*words) == cell->length && strncasecmp(*words, cell->text, cell->length) == 0)
            return true;
    return false;
}

bool csv_number(const struct cell *cell, char point, float *out)
{
    const char *end = cell->text + cell->length;
    if (cell->length == 0)
        return false;
    if (*end == point && !memchr(cell->text, '.', cell->length)) /* That comma is the delimiter. */
        point = '.';
    if (number_parse(cell->text, point, out) == end)
        return true;
    if (cell->length > 3 && memcmp(cell->text, "\xe2\x88\x92", 3) == 0 && is_digit(cell->text[3]) &&
        number_parse(cell->text + 3, point, out) == end) { /* The typographer's minus. */
        *out = -*out;
        return true;
    }
    *out = (*cell->text | 0x20) == 't';
    return csv_is_one_of(cell, (const char *const[]){ "true", "false", NULL });
}
