#include <string.h>

#include "worker/data/number.h"
#include "worker/data/text/csv.h"
#include "worker/data/text/csv_layout.h"

static ls_status blame_column(const struct csv *csv, size_t column, struct ls_error *err)
{
    char shown[EXCERPT_SIZE];
    const struct table_schema *schema = &csv->base.schema;
    if (!schema->named || column >= schema->field_count)
        return ls_wrap(err, LS_INVALID, "column %zu", column);
    const char *name = schema->fields[column].name;
    return ls_wrap(err, LS_INVALID, "column %zu (%s)", column, excerpt(shown, name, strlen(name)));
}

/* A row that is too short or long is the likelier cause of any other trouble in it. */
static bool blame_width(const struct csv *csv, const struct range *range, struct ls_error *err)
{
    size_t cells = 0, filled = 0, width = csv->base.schema.field_count;
    struct csv_walk walk = csv_walk_start(range->at, range->end, csv->file.dialect);
    while (csv_walk_next(&walk)) {
        cells++;
        filled = walk.cell.text.length ? cells : filled;
    }
    if (walk.cell.unclosed || (cells >= width && filled <= width))
        return false;
    ls_error_set(err, "has %zu cell%s, but the table has %zu column%s", cells, cells == 1 ? "" : "s", width,
                 width == 1 ? "" : "s");
    return true;
}

/* Most cells are a bare number, and need one pass. Returns what follows, or NULL for any other cell. */
static inline const char *read_bare_number(const struct csv *csv, const char *at, const struct slot *slot,
                                           size_t row)
{
    at += *at == ' ';
    const char *end = number_parse_double(at, csv->spelling.point, slot->values.doubles + row);
    if (!end || (!slot->type.rounds &&
                 (end - at > 15 || (at[at[0] < '0'] == '0' && is_digit(at[(at[0] < '0') + 1])))))
        return NULL;
    end += *end == '\r';
    return *end == '\n' || *end == csv->file.dialect.separator ? end + 1 : NULL;
}

static ls_status put_cell(const struct csv *csv, struct sheet *sheet, struct slot *slot,
                          const struct csv_cell *cell, struct ls_error *err)
{
    struct string text = cell->text;
    if (cell->quoted && (memchr(text.data, '"', text.length) || memchr(text.data, '\r', text.length) ||
                         (cell->backslashes && memchr(text.data, '\\', text.length)))) {
        text = (struct string){ sheet->unescaped_end, csv_unquote(cell, sheet->unescaped_end) };
        sheet->unescaped_end += text.length;
        *sheet->unescaped_end++ = '\0';
    }
    if (!value_is_missing(&csv->spelling, text))
        return sheet_put(sheet, slot, text, &csv->spelling, err);
    sheet_put_gap(sheet, slot);
    return LS_OK;
}

static ls_status refuse_quote(const struct csv *csv, const struct range *range, size_t column,
                              struct ls_error *err)
{
    bool cut = range->at < range->end && range->ended && range->stop < csv->file.size;
    ls_error_set(err, "a quote is never closed%s",
                 cut ? ", or its cell is too long to be found from further on; gzip the file to have it read "
                       "in one piece"
                     : "");
    return blame_column(csv, column, err);
}

/* Backslashes that the sample did not show leave a quote in or around a cell. */
static bool hints_at_escapes(const struct csv *csv, const char *record, const char *next,
                             const struct csv_cell *cell)
{
    if (cell->quoted || cell->text.length == 0 || csv->file.dialect.backslashes || csv->escape_declared)
        return false;
    return (*cell->text.data == '"' || cell->text.data[cell->text.length - 1] == '"') &&
           csv_has_escape(record, next);
}

static ls_status parse_row(const struct csv *csv, struct sheet *sheet, const char *at, struct ls_error *err)
{
    struct range *range = &sheet->range;
    size_t column = 0, width = csv->base.schema.field_count, row = sheet->count;
    bool quoted = false, overfull = false;
    do {
        struct slot *slot = sheet->by_field[LS_MIN(column, width)];
        bool bare = slot && slot->type.kind == KIND_NUMBER && !slot->also && csv->bare_numbers;
        const char *next = bare ? read_bare_number(csv, at, slot, row) : NULL;
        if (!next) {
            struct csv_cell cell;
            next = csv_read_cell(at, range->end, csv->file.dialect, &cell);
            if (cell.unclosed && !range->ended)
                return LS_OK;
            if (hints_at_escapes(csv, range->at, next, &cell))
                return ls_fail(err, LS_INVALID,
                               "\\\" may be an escaped quote; set data.csv.escape to backslash or none");
            if (cell.unclosed || cell.stray)
                return refuse_quote(csv, range, column, err);
            if (slot && put_cell(csv, sheet, slot, &cell, err) != LS_OK)
                return blame_width(csv, range, err) ? LS_INVALID : blame_column(csv, column, err);
            quoted = quoted || cell.quoted;
            overfull = overfull || (column >= width && cell.text.length);
        }
        at = next;
        column++;
    } while (at[-1] != '\n');
    if ((column < width || overfull) && blame_width(csv, range, err))
        return LS_INVALID;
    range->line += quoted ? csv_count_lines(range->at, at) : 1;
    range->at = at;
    sheet->count++;
    return LS_OK;
}

/* The file's last row, called Total, with nothing in the other columns of text. */
static bool is_totals(const struct csv *csv, const struct range *range, const char *at)
{
    static const char *const names[] = { "total", "totals", "total:", "grand total", "sum", NULL };
    if (!range->ended || range->stop < csv->file.size || csv->types[0].declared ||
        csv->base.schema.field_count < 2)
        return false;
    struct csv_walk walk = csv_walk_start(at, range->end, csv->file.dialect);
    if (!csv_walk_next(&walk) || !value_is_one_of(walk.cell.text, names))
        return false;
    for (size_t column = 1; csv_walk_next(&walk); column++)
        if (column < csv->base.schema.field_count && csv->types[column].kind == KIND_TEXT &&
            walk.cell.text.length)
            return false;
    return walk.at + strspn(walk.at, (const char[]){ ' ', '\r', '\n', csv->file.dialect.separator, '\0' }) ==
           range->end;
}

static ls_status parse_record(struct sheet *sheet, struct ls_error *err)
{
    const struct csv *csv = (const struct csv *)sheet->base.reader;
    struct range *range = &sheet->range;
    const char *at = range_skip_mark(range->at), *next = NULL;
    if (csv_repeats(at, range->end, (struct string){ csv->header.data, csv->header.length }))
        next = strchr(at + csv->header.length, '\n') + 1;
    else if (!is_digit(*at))
        next = csv_pass_filler(at, range->end, csv->file.dialect, csv->base.schema.field_count);
    if (!next && !is_digit(*at) && is_totals(csv, range, at))
        return ls_fail(err, LS_INVALID,
                       "seems to be a row of totals; delete it, or keep it by making the first column text "
                       "in data.csv.types");
    if (!next)
        return parse_row(csv, sheet, at, err);
    range->line += csv_count_lines(at, next);
    range->at = next;
    return LS_OK;
}

ls_status csv_read_rows(struct reader_cursor *cursor, size_t most, struct rows *out, struct ls_error *err)
{
    return sheet_read((struct sheet *)cursor, parse_record, most, out, err);
}
