/* A matrix as Cruise writes it, a row on each line: `row: column,value column,value ...`. Each entry is a row
 * of the table, so a line may take several reads. */
#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "worker/data/number.h"
#include "worker/data/reader.h"
#include "worker/data/text/ranges.h"

enum { ROW, COLUMN, VALUE };
enum { READ_ROWS = 4096 };

#define BLANKS " \t\r"
#define WORD_ENDS BLANKS "\n#"

static const struct field fields[] = {
    [ROW] = { "row", ELEMENT_INTEGER, .stored = "integer" },
    [COLUMN] = { "column", ELEMENT_INTEGER, .stored = "integer" },
    [VALUE] = { "value", ELEMENT_DOUBLE, .stored = "number" },
};

struct cruise_reader {
    struct reader base;
    struct ranges file;
};

struct cruise_cursor {
    struct reader_cursor base;
    struct range range;
    bool in_line; /* The line's row has been read, and is `row`. */
    int64_t row, rows[READ_ROWS], places[READ_ROWS];
    double values[READ_ROWS];
    size_t lines[READ_ROWS], count;
    struct column columns[];
};

static const char *skip_blanks(const char *at)
{
    return at + strspn(at, BLANKS);
}

/* Reads a whole number that `mark` follows. Returns what comes after that, or NULL. */
static const char *parse_index(const char *at, char mark, int64_t *out)
{
    bool negative = *at == '-';
    at += negative;
    if (!is_digit(*at))
        return NULL;
    for (*out = 0; is_digit(*at); at++)
        if (__builtin_mul_overflow(*out, 10, out) ||
            __builtin_add_overflow(*out, negative ? '0' - *at : *at - '0', out))
            return NULL;
    return *at == mark ? at + 1 : NULL;
}

static const char *parse_entry(const char *at, int64_t *place, double *value)
{
    at = parse_index(at, ',', place);
    at = at ? number_parse_double(skip_blanks(at), '.', value) : NULL;
    return at && *at && strchr(WORD_ENDS, *at) ? at : NULL;
}

static ls_status refuse(struct range *range, const char *word, const char *wanted, struct ls_error *err)
{
    char shown[EXCERPT_SIZE];
    ls_error_set(err, "\"%s\" is not %s", excerpt(shown, word, strcspn(word, WORD_ENDS)), wanted);
    return range_refuse(range, range->line, err);
}

/* Takes a line's row, an entry, or the end of a line. */
static ls_status parse_word(struct cruise_cursor *c, struct ls_error *err)
{
    struct range *range = &c->range;
    const char *word = skip_blanks(c->in_line ? range->at : range_skip_mark(range->at)), *next;
    if (*word == '\n' || *word == '#') {
        next = (const char *)rawmemchr(word, '\n') + 1;
        c->in_line = false;
        range->line++;
    } else if (!c->in_line) {
        next = parse_index(word, ':', &c->row);
        if (!next)
            return refuse(range, word, "a row's number and a colon", err);
        c->in_line = true;
    } else {
        next = parse_entry(word, &c->places[c->count], &c->values[c->count]);
        if (!next)
            return refuse(range, word, "column,value", err);
        c->rows[c->count] = c->row;
        c->lines[c->count++] = range->line;
    }
    range->at = next;
    return LS_OK;
}

static ls_status read_rows(struct reader_cursor *base, size_t most, struct rows *out, struct ls_error *err)
{
    struct cruise_cursor *cursor = (struct cruise_cursor *)base;
    struct range *range = &cursor->range;
    ls_status rc = LS_OK;
    for (cursor->count = 0; rc == LS_OK && cursor->count < LS_MIN(most, (size_t)READ_ROWS);) {
        rc = range->at == range->end ? range_fill(range, err) : LS_OK;
        if (rc != LS_OK || range->at == range->end)
            break;
        rc = parse_word(cursor, err);
    }
    *out = (struct rows){ cursor->count, cursor->columns };
    return rc;
}

static ls_status open_cruise(const struct reader_request *request, struct reader **out, struct ls_error *err)
{
    struct ranges file;
    ls_status rc = ranges_open(request->in, NULL, &file, err);
    if (rc != LS_OK)
        return rc;
    struct cruise_reader *reader = memory_new(1, sizeof *reader);
    reader->file = file;
    reader->base.part_count = file.count;
    reader->base.schema = (struct table_schema){
        .fields = fields, .field_count = LS_COUNT(fields), .named = true, .label = VALUE
    };
    *out = &reader->base;
    return LS_OK;
}

static void close_cruise(struct reader *reader)
{
    free(reader);
}

static struct table_part describe_part(const struct reader *reader, size_t part)
{
    return ranges_part(&((const struct cruise_reader *)reader)->file, part);
}

static void close_cursor(struct reader_cursor *cursor)
{
    range_close(&((struct cruise_cursor *)cursor)->range);
    free(cursor);
}

static ls_status open_cursor(const struct reader *reader, size_t part, const struct table_pick *picks,
                             size_t pick_count, struct reader_cursor **out, struct ls_error *err)
{
    struct cruise_cursor *cursor = memory_new(1, sizeof *cursor + pick_count * sizeof *cursor->columns);
    const struct column columns[] = {
        [ROW] = { &fields[ROW], .values.integers = cursor->rows },
        [COLUMN] = { &fields[COLUMN], .values.integers = cursor->places },
        [VALUE] = { &fields[VALUE], .values.doubles = cursor->values },
    };
    cursor->base.reader = reader;
    for (size_t i = 0; i < pick_count; i++)
        cursor->columns[i] = columns[picks[i].field];
    ls_status rc = range_open(&((const struct cruise_reader *)reader)->file, part, &cursor->range, err);
    if (rc == LS_OK)
        *out = &cursor->base;
    else
        close_cursor(&cursor->base);
    return rc;
}

static void blame(const struct reader_cursor *base, size_t row, struct ls_error *err)
{
    const struct cruise_cursor *cursor = (const struct cruise_cursor *)base;
    range_blame(&cursor->range, cursor->lines[row], err);
}

/* The first entry settles it. The blank after the colon tells it from a table that starts with "12:30,4". */
static bool recognise(const struct input *in)
{
    char *text = ranges_preview(in), *rest = text;
    bool found = false;
    for (const char *line; text && (line = strsep(&rest, "\n"));) {
        int64_t index;
        line = skip_blanks(line);
        if (!*line || *line == '#')
            continue;
        const char *after = parse_index(line, ':', &index), *entry = after ? skip_blanks(after) : NULL;
        if (entry && (!*entry || *entry == '#'))
            continue;
        found = entry != after && parse_index(entry, ',', &index);
        break;
    }
    free(text);
    return found;
}

const struct reader_ops reader_cruise = {
    .name = "cruise",
    .recognise = recognise,
    .open = open_cruise,
    .close = close_cruise,
    .part = describe_part,
    .cursor_open = open_cursor,
    .cursor_read = read_rows,
    .cursor_blame = blame,
    .cursor_close = close_cursor,
};
