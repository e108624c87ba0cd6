#include "worker/data/text/csv_layout.h"

#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "worker/data/text/guess.h"
#include "worker/data/text/ranges.h"

enum { MOST_RECORDS = 1000 };
/* A row may count 1, 2, 3 by chance; hardly up to this. */
enum { LOWEST_TELLING_NAME = 16 };

static const char *const label_names[] = { "label", "target", "class", "y", NULL };

struct record {
    const char *begin, *end;
    size_t line;
    size_t cells, width;  /* All of them; and without the empty ones at the end. */
    size_t filled, typed; /* Typed cells are numbers, truth values and dates. */
};

/* The first records that are not blank, as one separator splits them. */
struct reading {
    const struct csv_sample *sample;
    struct csv_dialect dialect;
    size_t usual_cells, usual_count; /* Most records have so many cells; and how many do. */
    size_t width;                    /* The greatest among those. */
    double score;
    size_t count;
    struct record records[MOST_RECORDS];
};

static struct csv_walk walk_record(const struct reading *reading, const struct record *record)
{
    return csv_walk_start(record->begin, reading->sample->end, reading->dialect);
}

static bool is_typed(struct string text)
{
    struct tally tally = { 0 };
    tally_add(&tally, text);
    return tally_typed(&tally) && text.data[text.length - 1] != ',';
}

static void take_records(struct reading *reading)
{
    const struct csv_sample *sample = reading->sample;
    size_t line = sample->line + 1;
    for (const char *at = sample->begin; at < sample->end && reading->count < MOST_RECORDS;) {
        struct record record = { .begin = range_skip_mark(at), .line = line };
        struct csv_walk walk = walk_record(reading, &record);
        while (csv_walk_next(&walk)) {
            record.cells++;
            record.filled += walk.cell.text.length > 0;
            record.width = walk.cell.text.length ? record.cells : record.width;
            record.typed += is_typed(walk.cell.text);
        }
        line += csv_count_lines(at, walk.at);
        record.end = at = walk.at;
        if (record.filled && (sample->whole || !walk.cell.unclosed))
            reading->records[reading->count++] = record;
    }
}

/* Records count for more the more of their cells are typed, and for next to nothing if they are not split. */
static void find_usual(struct reading *reading)
{
    const struct record *end = reading->records + reading->count;
    for (size_t i = reading->count; i-- > 0;) {
        size_t cells = reading->records[i].cells, count = 0, width = 0;
        double sum = 0;
        for (const struct record *it = reading->records; cells != reading->usual_cells && it < end; it++) {
            if (it->cells == cells) {
                sum += (it->width > 1 ? 1 : 1e-6) * (0.1 + (double)it->typed / (double)it->filled);
                width = LS_MAX(width, it->width);
                count++;
            }
        }
        if (sum > reading->score)
            reading->usual_cells = cells, reading->usual_count = count, reading->width = width,
            reading->score = sum;
    }
}

/* In "C:\data\" the backslash escapes nothing, so the other dialect must fit where the expected one fails. */
static struct csv_dialect choose_dialect(const struct csv_sample *sample, char separator)
{
    const char *given = json_string(sample->request->csv, "escape", NULL);
    if (given)
        return (struct csv_dialect){ separator, text_equal(given, "backslash") };
    struct csv_dialect expected = { separator, sample->first_has_backslashes };
    struct csv_dialect other = { separator, !expected.backslashes };
    return csv_has_escape(sample->begin, sample->end) &&
                   csv_misquotes(sample->begin, sample->end, sample->whole, expected) &&
                   !csv_misquotes(sample->begin, sample->end, sample->whole, other)
               ? other
               : expected;
}

static struct reading *read_with(const struct csv_sample *sample, char separator)
{
    struct reading *reading = memory_new(1, sizeof *reading);
    reading->sample = sample;
    reading->dialect = choose_dialect(sample, separator);
    take_records(reading);
    find_usual(reading);
    return reading;
}

/* Whether the separator splits a good share of the records alike, rather than turning up in some text. */
static bool is_convincing(const struct reading *reading)
{
    return reading->width > 1 && 3 * reading->usual_count >= reading->count;
}

static bool is_mostly_typed(const struct reading *reading)
{
    size_t count = 0;
    for (size_t i = 0; i < reading->count; i++)
        count += reading->records[i].typed > 0;
    return count > 0 && 3 * count >= reading->count;
}

static struct reading *best_reading(const struct csv_sample *sample)
{
    struct reading *best = NULL;
    for (const char *separator = "\t;,| "; *separator; separator++) {
        bool blanks = *separator == ' '; /* They also occur in text. */
        if (!memchr(sample->begin, *separator, (size_t)(sample->end - sample->begin)) ||
            (blanks && best && is_convincing(best)))
            continue;
        struct reading *reading = read_with(sample, *separator);
        if ((!blanks || (is_convincing(reading) && is_mostly_typed(reading))) &&
            (!best || reading->score > best->score)) {
            free(best);
            best = reading;
        } else {
            free(reading);
        }
    }
    return best ? best : read_with(sample, ',');
}

static bool is_comment(const struct record *record)
{
    return record->begin[0] == '#' && record->begin[1] == ' ';
}

static bool is_title(const struct reading *reading, const struct record *record)
{
    const struct record *next = record + 1;
    struct csv_walk walk = walk_record(reading, record);
    double number = 0;
    if (next == reading->records + reading->count ||
        (csv_walk_next(&walk) && value_number(walk.cell.text, '.', &number)))
        return false;
    size_t width = reading->width;
    if (record->cells < width || (record->width == 1 && width > 1 && record->cells != reading->usual_cells))
        return true;
    bool names_follow = next->typed == 0 && next->width >= width && is_mostly_typed(reading);
    if (is_comment(record))
        return next->typed == 0 || record->width != width;
    return (names_follow &&
            (record->width < width || (record->typed == 0 && next->cells != record->cells))) ||
           (record->width == 1 && width > 2);
}

/* Whether the manifest or the first file says that there is one column (1), or that there are more (-1). */
static int expects_one_column(const struct csv_sample *sample)
{
    const struct table_request *request = sample->request;
    const cJSON *names = json_get(request->csv, "columns");
    if (sample->first)
        return sample->first->field_count == 1 ? 1 : -1;
    if (request->label || cJSON_GetArraySize(names) > 1)
        return -1;
    return text_equal(json_string(request->csv, "decimal", NULL), ",");
}

/* 1,5 may as well be two whole numbers, so more must speak for it: a lone name right above, or -0,5. */
static bool has_decimal_commas(const struct reading *unsplit)
{
    int expected = expects_one_column(unsplit->sample);
    bool evidence = expected > 0;
    size_t numbers = 0;
    for (size_t i = 0; expected >= 0 && i < unsplit->count; i++) {
        const struct record *record = &unsplit->records[i];
        struct csv_walk walk = walk_record(unsplit, record);
        double value = 0;
        if (!csv_walk_next(&walk) || is_comment(record) || value_is_gap_word(walk.cell.text))
            continue;
        struct string text = walk.cell.text;
        if (record->cells == 1 && value_number(text, ',', &value)) {
            evidence = evidence || text_starts_with(text.data, "-0,");
            numbers++;
        } else if (numbers > 0 || record->cells > 1 ||
                   (!walk.cell.quoted && memchr(text.data, ',', text.length))) {
            return false;
        } else {
            evidence = evidence || (i + 1 < unsplit->count && record[1].line == record->line + 1);
        }
    }
    return evidence && numbers > 0;
}

static struct reading *guess_reading(const struct csv_sample *sample)
{
    struct reading *best = best_reading(sample);
    if (best->dialect.separator != ',' || best->usual_cells > 2 ||
        !memchr(sample->begin, ',', (size_t)(sample->end - sample->begin)))
        return best;
    struct reading *unsplit = read_with(sample, ';');
    bool one_column = has_decimal_commas(unsplit);
    free(one_column ? best : unsplit);
    return one_column ? unsplit : best;
}

static struct string without_line_end(const struct record *record)
{
    size_t length = (size_t)(record->end - record->begin) - 1;
    while (length > 0 && record->begin[length - 1] == '\r')
        length--;
    return (struct string){ record->begin, length };
}

static bool same(struct string a, struct string b)
{
    return a.length == b.length && memcmp(a.data, b.data, a.length) == 0;
}

/* A cell of the top record, and the column below it. */
struct beneath {
    struct string top, previous;
    struct tally tally;
    bool top_recurs, repeats;
};

static struct beneath *look_beneath(const struct reading *reading, const struct record *top)
{
    struct beneath *columns = memory_new(top->width, sizeof *columns), *end = columns + top->width;
    struct csv_walk walk = walk_record(reading, top);
    for (struct beneath *column = columns; column < end && csv_walk_next(&walk); column++)
        column->top = column->previous = walk.cell.text;
    for (const struct record *record = top + 1; record < reading->records + reading->count; record++) {
        if (csv_repeats(record->begin, record->end, without_line_end(top)))
            continue;
        walk = walk_record(reading, record);
        for (struct beneath *column = columns; column < end && csv_walk_next(&walk); column++) {
            struct string text = walk.cell.text;
            tally_add(&column->tally, text);
            column->top_recurs = column->top_recurs || (text.length && same(text, column->top));
            column->repeats = column->repeats || (text.length && same(text, column->previous));
            column->previous = text;
        }
    }
    return columns;
}

static bool is_spelt(const char *name, struct string text)
{
    return name && value_is_one_of(text, (const char *const[]){ name, NULL });
}

/* Whether the manifest or the first file has this name for a column. */
static bool is_known_name(const struct csv_sample *sample, size_t column, struct string text)
{
    const struct table_request *request = sample->request;
    const cJSON *const lists[] = { request->features, json_get(request->csv, "columns"),
                                   is_typed(text) ? NULL : request->columns },
                       *name; /* There, digits may be an index. */
    for (size_t i = 0; i < LS_COUNT(lists); i++)
        cJSON_ArrayForEach(name, lists[i])
            if (is_spelt(cJSON_GetStringValue(name), text))
                return true;
    const struct table_schema *first = sample->first;
    return is_spelt(cJSON_GetStringValue(sample->request->label), text) ||
           (first && first->named && column < first->field_count &&
            is_spelt(first->fields[column].name, text));
}

/* What the top record is like, beside the records below it. */
struct contrast {
    size_t words;            /* Text above a typed column. */
    size_t gaps;             /* Gaps there. */
    bool label_name;         /* A usual name for the label, which is not found below. */
    bool known_name;         /* Likewise. */
    bool recurs, stands_out; /* Text that is found below; and text that is not, though others repeat. */
    size_t numbers;
    bool counting;        /* Its numbers go up by one, as years and default names do. */
    int64_t highest;      /* Of those. */
    bool from_zero;       /* They start at 0. */
    bool above_fractions; /* One of them is above a column that is all fractions. */
};

static void contrast_number(struct contrast *is, const struct beneath *column)
{
    int64_t value = 0;
    bool whole = value_digits(column->top, &value) == DIGITS_SHORT;
    is->counting = is->counting && whole && (is->numbers == 0 || value == is->highest + 1);
    is->from_zero = is->from_zero || (whole && value == 0);
    is->above_fractions =
        is->above_fractions || (column->tally.points > 1 && column->tally.points == column->tally.numbers);
    is->highest = whole ? value : 0;
    is->numbers++;
}

static struct contrast find_contrast(const struct reading *reading, const struct record *top)
{
    struct beneath *columns = look_beneath(reading, top);
    struct contrast is = { .counting = true };
    for (size_t i = 0; i < top->width; i++) {
        const struct beneath *column = &columns[i];
        bool above_typed = tally_typed(&column->tally) && tally_typed(&column->tally) >= column->tally.words;
        bool typed = is_typed(column->top);
        if (!is.known_name && (typed || !column->top_recurs))
            is.known_name = is_known_name(reading->sample, i, column->top);
        if (typed) {
            contrast_number(&is, column);
        } else if (column->top.length == 0 || value_is_gap_word(column->top)) {
            is.gaps += above_typed && column->top.length;
        } else {
            is.words += above_typed;
            is.label_name =
                is.label_name || (!column->top_recurs && value_is_one_of(column->top, label_names));
            is.recurs = is.recurs || column->top_recurs;
            is.stands_out = is.stands_out || (column->repeats && !column->top_recurs);
        }
    }
    free(columns);
    return is;
}

static ls_status judge_text(const struct reading *reading, const struct record *top,
                            const struct contrast *is, bool *header, struct ls_error *err)
{
    const struct table_schema *first = reading->sample->first;
    *header = is->known_name || (is->label_name && !is->recurs);
    if (*header || is->recurs || is->gaps || (first && !first->named))
        return LS_OK;
    *header = is->stands_out || top + 1 == reading->records + reading->count;
    return *header ? LS_OK
                   : ls_fail(err, LS_INVALID,
                             "line %zu: may be a header or a row, as all columns are text; set "
                             "data.csv.header to true or false",
                             top->line);
}

/* Taking a row for the header would lose it silently, so a mixed record is data unless something says
 * otherwise. */
static ls_status find_header(const struct reading *reading, const struct record *top, bool *header,
                             struct ls_error *err)
{
    const struct csv_sample *sample = reading->sample;
    struct contrast is = find_contrast(reading, top);
    if (is.words == 0 && is.numbers == 0)
        return judge_text(reading, top, &is, header, err);
    bool default_names = is.counting && is.from_zero && is.numbers >= 2;
    bool indexed = top->filled == top->width - 1 && *top->begin == reading->dialect.separator;
    if (is.words > 0)
        *header =
            is.numbers == 0 || is.label_name || is.known_name || (is.words > is.numbers && !is.recurs) ||
            (is.counting && is.numbers >= 2 && (is.above_fractions || is.highest >= LOWEST_TELLING_NAME));
    else
        *header = (default_names && (indexed || is.known_name || (is.above_fractions && is.numbers >= 3))) ||
                  (is.counting && is.numbers >= 2 && !is.recurs && top->filled > is.numbers &&
                   (is.label_name || is.known_name));
    if (!*header && default_names && is.numbers >= 4 && !sample->request->label && !sample->first)
        return ls_fail(err, LS_INVALID,
                       "line %zu: 0, 1, 2... may be a header or a row; set data.csv.header to true or false",
                       top->line);
    return LS_OK;
}

static ls_status check_headless(const struct reading *reading, const struct record *top, struct ls_error *err)
{
    const struct table_request *request = reading->sample->request;
    if (top > reading->records && top[-1].width > 1 && !is_comment(top - 1))
        return ls_fail(err, LS_INVALID,
                       "line %zu: has %zu cells, but the rows below have %zu; pass it with "
                       "data.csv.skipRows, and name the columns in data.csv.columns",
                       top[-1].line, top[-1].cells, reading->width);
    if (top->cells > LS_MAX(top->width, reading->width) && !request->label && !request->columns &&
        !request->unlabelled && !reading->sample->first && !json_get(request->csv, "header") &&
        !json_get(request->csv, "columns"))
        return ls_fail(err, LS_INVALID,
                       "line %zu: every row ends with a separator, so the label may be missing; if it is "
                       "not, give its index in data.label, or set data.csv.header to false",
                       top->line);
    return LS_OK;
}

static ls_status describe(const struct reading *reading, struct csv_layout *out, struct ls_error *err)
{
    const cJSON *settings = reading->sample->request->csv;
    const struct record *top = reading->records;
    while ((!json_get(settings, "skipRows") || is_comment(top)) && is_title(reading, top))
        top++;
    size_t header_rows = (size_t)LS_MAX(json_integer(settings, "headerRows", 0), 0);
    bool header = json_bool(settings, "header", header_rows > 0);
    if (header && top > reading->records && is_comment(top - 1) && top->typed > 0)
        top--;
    ls_status rc = json_get(settings, "header") || header ? LS_OK : find_header(reading, top, &header, err);
    if (rc == LS_OK && !header)
        rc = check_headless(reading, top, err);
    out->width = header && !is_comment(top) && top->cells < reading->width ? top->cells
                 : header ? LS_MAX(top->width, reading->width)
                          : reading->width;
    out->width -=
        header && is_comment(top) && reading->dialect.separator == ' ' && top->width > reading->width;
    if (rc == LS_OK && out->width > CSV_MOST_COLUMNS)
        return ls_fail(err, LS_INVALID, "line %zu: more than the limit of %d columns", top->line,
                       CSV_MOST_COLUMNS);
    out->body = top->begin;
    if (header) {
        out->header = without_line_end(top);
        out->header_has_words = top->typed < top->width;
        out->body =
            top[LS_MIN(LS_MAX(header_rows, 1U), reading->count - (size_t)(top - reading->records)) - 1].end;
    }
    return rc;
}

static ls_status read_separator(struct csv_sample *sample, char *out, struct ls_error *err)
{
    const char *at = range_skip_mark(sample->begin),
               *given = json_string(sample->request->csv, "separator", NULL);
    at += *at == '"';
    if (strncasecmp(at, "sep=", 4) == 0 && at[4] &&
        at[4] != '\n') { /* For Excel, which pads it when it saves. */
        const char *end = at + 5 + strspn(at + 5, (const char[]){ '"', '\r', at[4], '\0' });
        if (*end == '\n') {
            *out = at[4];
            sample->begin = end + 1;
            sample->line++;
        }
    }
    if (given)
        *out = strlen(given) == 1 ? *given : '"';
    if (*out && (strchr("\"\r\n.+-eE0123456789", *out) || (uint8_t)*out > 127))
        return ls_fail(err, LS_INVALID,
                       "data.csv.separator must be one ASCII character that is no quote or part of a number");
    return LS_OK;
}

ls_status csv_layout_find(const struct csv_sample *sample, struct csv_layout *out, struct ls_error *err)
{
    struct csv_sample rest = *sample;
    *out = (struct csv_layout){ .body = sample->end };
    ls_status rc = read_separator(&rest, &out->dialect.separator, err);
    if (rc != LS_OK)
        return rc;
    struct reading *reading =
        out->dialect.separator ? read_with(&rest, out->dialect.separator) : guess_reading(&rest);
    out->dialect = reading->dialect;
    rc = reading->count ? describe(reading, out, err) : LS_OK;
    free(reading);
    return rc;
}

const char *csv_pass_filler(const char *at, const char *end, struct csv_dialect dialect, size_t width)
{
    char separator = dialect.separator;
    if (text_starts_with(at, "```\n") || text_starts_with(at, "```\r\n")) /* Copied from Markdown. */
        return strchr(at, '\n') + 1;
    bool spaced = at[0] == '#' && at[1] == ' ', blank = true;
    bool comment = spaced || (at[0] == '#' && separator != ' ' && width > 1);
    struct csv_walk walk = csv_walk_start(at, end, dialect);
    for (size_t count = 0; (blank || comment) && csv_walk_next(&walk); count++) {
        blank = blank && walk.cell.text.length == 0;
        comment = comment && !walk.cell.unclosed &&
                  (count == 0 || separator == ' ' || (spaced && walk.cell.text.length == 0));
    }
    return blank || comment ? walk.at : NULL;
}
