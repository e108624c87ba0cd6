#include "worker/data/csv_table.h"

#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "worker/data/lines.h"
#include "worker/data/number.h"

static const char *const gaps[] = {
    "", "na", "n/a", "#n/a", "nan", "null", "none", "?", "inf", "-inf", NULL
};

enum { SAMPLE_RECORDS = 1000 };
/* A row may count 1, 2, 3 by chance; hardly up to this. */
enum { LOWEST_TELLING_NAME = 16 };

struct record {
    const char *begin;
    size_t line;
    size_t cells, width; /* All of them; and without the empty ones at the end. */
    size_t filled, numbers;
};

/* The first records that are not blank. */
struct sample {
    const char *end;
    char delimiter;
    size_t count;
    struct record records[SAMPLE_RECORDS];
};

/* The cells of a record, one by one. */
struct walk {
    const struct sample *sample;
    const char *at;
    struct cell cell;
};

static struct walk walk_start(const struct sample *sample, const char *begin)
{
    return (struct walk){ .sample = sample, .at = lines_skip_mark(begin) };
}

static bool walk_next(struct walk *walk)
{
    if (walk->cell.last)
        return false;
    walk->at = csv_cell(walk->at, walk->sample->end, walk->sample->delimiter, &walk->cell);
    return true;
}

static bool is_numeric(const struct cell *cell, char delimiter)
{
    float value;
    if (cell->length == 0 || (delimiter == ' ' && cell->text[cell->length - 1] == ','))
        return false;
    return csv_number(cell, '.', &value) || csv_number(cell, ',', &value);
}

static void take_sample(struct sample *sample, const char *at, bool whole)
{
    for (size_t line = 1; at < sample->end && sample->count < SAMPLE_RECORDS;) {
        struct record record = { .begin = at, .line = line };
        struct walk walk = walk_start(sample, at);
        while (walk_next(&walk)) {
            record.cells++;
            record.filled += walk.cell.length > 0;
            record.width = walk.cell.length ? record.cells : record.width;
            record.numbers += is_numeric(&walk.cell, sample->delimiter);
        }
        if (record.filled && (whole || !walk.cell.unclosed))
            sample->records[sample->count++] = record;
        for (; at < walk.at; at++)
            line += *at == '\n';
    }
}

/* The width that most records have, among those with numbers if there are any. *score is how well they fit.
 */
static size_t usual_width(const struct sample *sample, double *score)
{
    size_t best = 0;
    *score = 0;
    for (size_t i = sample->count; i-- > 0;) {
        size_t width = sample->records[i].width;
        double sum = 0;
        for (size_t k = 0; width != best && k < sample->count; k++)
            if (sample->records[k].width == width)
                sum += (width > 1 ? 1 : 1e-6) * (0.1 + (double)sample->records[k].numbers / (double)width);
        if (sum > *score)
            best = width, *score = sum;
    }
    return best;
}

/* The delimiter is the one that yields the most records of numbers. */
static struct sample *best_sample(const char *text, const char *end, bool whole, size_t *width)
{
    struct sample *best = NULL;
    double best_score = 0;
    for (const char *delimiter = "\t;,| "; *delimiter; delimiter++) {
        if (best && !memchr(text, *delimiter, (size_t)(end - text)))
            continue;
        struct sample *sample = memory_new(1, sizeof *sample);
        sample->end = end;
        sample->delimiter = *delimiter;
        take_sample(sample, text, whole);
        double score = 0;
        size_t usual = usual_width(sample, &score);
        if (*delimiter == ' ' && best_score > 0.01) /* Blanks also occur in text. */
            score = 0;
        if (!best || score > best_score) {
            free(best);
            best = sample, best_score = score, *width = usual;
        } else {
            free(sample);
        }
    }
    return best;
}

static bool starts_with_number(const struct sample *sample, const struct record *record)
{
    struct walk walk = walk_start(sample, record->begin);
    return walk_next(&walk) && is_numeric(&walk.cell, sample->delimiter);
}

static bool is_comment(const struct record *record)
{
    const char *at = lines_skip_mark(record->begin);
    return at[0] == '#' && at[1] == ' ';
}

static bool is_title(const struct sample *sample, size_t index, size_t width)
{
    const struct record *record = &sample->records[index], *next = record + 1;
    if (index + 1 == sample->count || starts_with_number(sample, record))
        return false;
    if (record->cells < width || (record->width == 1 && width > 1))
        return true;
    bool words_follow = next->numbers == 0 && next->width >= width;
    return (words_follow && record->width < width) ||
           (is_comment(record) && (words_follow || record->width != width)) ||
           (words_follow && record->numbers == 0 && next->cells != record->cells);
}

/* What the first record is like, beside the records below it. */
struct contrast {
    size_t words;    /* Text above a column of numbers. */
    bool label_name; /* One of those is a usual name for the label. */
    size_t numbers;
    bool counting;        /* Its numbers go up by one, as years and default names do. */
    float highest;        /* Of those. */
    bool from_zero;       /* They start at 0. */
    bool above_fractions; /* One of them is above a column that is all fractions. */
};

static struct contrast find_contrast(const struct sample *sample, size_t first)
{
    size_t width = sample->records[first].width, below = sample->count - first - 1;
    struct tally {
        uint16_t numbers, fractions;
    } *columns = memory_new(width, sizeof *columns);
    for (size_t i = first + 1; i < sample->count; i++) {
        struct walk walk = walk_start(sample, sample->records[i].begin);
        for (struct tally *column = columns; column < columns + width && walk_next(&walk); column++) {
            bool numeric = is_numeric(&walk.cell, sample->delimiter);
            column->numbers += numeric;
            column->fractions += numeric && memchr(walk.cell.text, '.', walk.cell.length);
        }
    }
    struct contrast contrast = { .counting = true };
    struct walk walk = walk_start(sample, sample->records[first].begin);
    float value = 0;
    for (struct tally *column = columns; column < columns + width && walk_next(&walk); column++) {
        if (is_numeric(&walk.cell, sample->delimiter)) {
            bool whole = strspn(walk.cell.text, "0123456789") == walk.cell.length &&
                         csv_number(&walk.cell, '.', &value);
            contrast.counting =
                contrast.counting && whole && (contrast.numbers == 0 || value == contrast.highest + 1);
            contrast.from_zero = contrast.from_zero || value == 0;
            contrast.above_fractions = contrast.above_fractions || (below > 1 && column->fractions == below);
            contrast.numbers++;
            contrast.highest = value;
        } else if (!csv_is_one_of(&walk.cell, gaps) && 2U * column->numbers >= below) {
            contrast.words++;
            contrast.label_name = contrast.label_name || csv_is_one_of(&walk.cell, csv_label_names);
        }
    }
    free(columns);
    return contrast;
}

static bool names_a_column(const struct dataset_request *request)
{
    const cJSON *feature;
    cJSON_ArrayForEach(feature, request->features)
        if (cJSON_IsString(feature))
            return true;
    return cJSON_IsString(request->label);
}

/* Taking a row for the header would lose it silently, so a mixed record is data unless something says
 * otherwise. */
static ls_status find_header(const struct sample *sample, size_t first, const struct dataset_request *request,
                             bool *header, struct ls_error *err)
{
    const struct record *record = &sample->records[first];
    struct contrast is = find_contrast(sample, first);
    bool default_names = is.counting && is.from_zero && is.numbers >= 2;
    bool indexed =
        record->filled == record->width - 1 && *lines_skip_mark(record->begin) == sample->delimiter;
    if (is.words > 0)
        *header =
            is.numbers == 0 || is.label_name || is.words > is.numbers ||
            (is.counting && is.numbers >= 2 && (is.above_fractions || is.highest >= LOWEST_TELLING_NAME));
    else
        *header = default_names && (indexed || (is.above_fractions && is.numbers >= 3));
    if (!*header && names_a_column(request))
        *header = default_names || is.words > 0 || record->numbers == 0;
    if (!*header && default_names && is.numbers >= 4 && !request->label)
        return ls_fail(
            err, LS_INVALID,
            "line %zu: 0, 1, 2... may be a header or a row; set data.label to a name such as \"%zu\" for a "
            "header, or to an index such as %zu for a row",
            record->line, is.numbers - 1, is.numbers - 1);
    return LS_OK;
}

static void read_names(struct csv_table *table, const struct sample *sample, const struct record *record)
{
    struct walk walk = walk_start(sample, record->begin);
    if (is_comment(record)) /* numpy.savetxt writes its header so. */
        walk.at += 2;
    table->names = memory_new(table->width, sizeof *table->names);
    for (size_t column = 0; column < table->width; column++) {
        struct text name = { 0 };
        for (size_t i = 0, length = walk_next(&walk) ? walk.cell.length : 0; i < length; i++) {
            text_append(&name, walk.cell.text + i, 1);
            i += walk.cell.text[i] == '"' && walk.cell.text[i + 1] == '"';
        }
        table->names[column] = text_release(&name);
    }
}

/* 1,234 is a thousand to some and a fraction to others. */
static bool could_be_thousands(const struct cell *cell)
{
    const char *digits = cell->text + (*cell->text == '-' || *cell->text == '+');
    size_t before = strspn(digits, "0123456789");
    return before >= 1 && before <= 3 && *digits != '0' && digits + before + 4 == cell->text + cell->length &&
           strspn(digits + before + 1, "0123456789") >= 3;
}

static ls_status find_point(struct csv_table *table, const struct sample *sample, size_t first,
                            struct ls_error *err)
{
    size_t points = 0, commas = 0, doubts = 0;
    for (size_t i = first; i < sample->count; i++) {
        struct walk walk = walk_start(sample, sample->records[i].begin);
        for (size_t column = 0; column < table->width && walk_next(&walk); column++) {
            const struct cell *cell = &walk.cell;
            char shown[EXCERPT_SIZE];
            if (table->uses[column] == CSV_UNUSED || !is_numeric(cell, table->delimiter))
                continue;
            if (!memchr(cell->text, ',', cell->length)) {
                points += memchr(cell->text, '.', cell->length) != NULL;
            } else if (!could_be_thousands(cell)) {
                commas++;
            } else if (doubts++ == 0) {
                ls_error_set(
                    err,
                    "the comma in \"%s\" may mark decimals or thousands; save the file with decimal points "
                    "and no thousands separators",
                    excerpt(shown, cell->text, cell->length));
                csv_table_blame(table, column, err);
                ls_error_prefix(err, "line %zu", sample->records[i].line);
            }
        }
    }
    table->point = commas > points ? ',' : '.';
    return doubts && !commas ? LS_INVALID : LS_OK;
}

static ls_status describe(struct csv_table *table, const struct sample *sample, size_t usual,
                          const struct dataset_request *request, struct ls_error *err)
{
    size_t first = 0;
    while (is_title(sample, first, usual))
        first++;
    const struct record *top = &sample->records[first];
    bool header = false;
    ls_status rc = find_header(sample, first, request, &header, err);
    if (rc != LS_OK)
        return rc;
    if (!header && first > 0 && top[-1].width > 1 && !is_comment(top - 1))
        return ls_fail(err, LS_INVALID, "line %zu: has %zu cells, but the rows below have %zu", top[-1].line,
                       top[-1].cells, usual);
    if (!header && !request->label && top->cells > LS_MAX(top->width, usual))
        return ls_fail(err, LS_INVALID,
                       "line %zu: the last cell is empty, so the label may be missing; if it is not, "
                       "give its index in data.label",
                       top->line);
    table->delimiter = sample->delimiter;
    table->width = LS_MAX(top->width, usual) -
                   (header && is_comment(top) && sample->delimiter == ' ' && top->width > usual);
    if (table->width > CSV_MOST_COLUMNS)
        return ls_fail(err, LS_INVALID, "line %zu: more than the limit of %d columns", top->line,
                       CSV_MOST_COLUMNS);
    if (header)
        read_names(table, sample, top);
    first += header;
    table->body = first < sample->count ? sample->records[first].begin : NULL;
    rc = csv_table_choose(table, request, err);
    return rc == LS_OK ? find_point(table, sample, first, err) : rc;
}

ls_status csv_table_detect(const char *text, const char *end, bool whole,
                           const struct dataset_request *request, struct csv_table *out, struct ls_error *err)
{
    size_t usual = 0;
    struct sample *sample = best_sample(text, end, whole, &usual);
    ls_status rc = sample->count ? describe(out, sample, usual, request, err) : LS_OK;
    free(sample);
    return rc;
}

void csv_table_free(struct csv_table *table)
{
    for (size_t i = 0; table->names && i < table->width; i++)
        free(table->names[i]);
    free(table->names);
    free(table->uses);
    *table = (struct csv_table){ 0 };
}
