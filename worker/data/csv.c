/* Delimited text whose used columns are numbers. */
#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "worker/data/csv_table.h"
#include "worker/data/lines.h"
#include "worker/data/number.h"

enum { SAMPLE_BYTES = 256 << 10, FEWEST_SAMPLE_LINES = 16 };

static ls_status refuse_cell(const struct csv_table *table, size_t column, const struct cell *cell,
                             struct ls_error *err)
{
    float value;
    ls_status rc = number_refuse(cell->text, cell->length, err);
    if (csv_number(cell, table->point == '.' ? ',' : '.', &value))
        ls_error_set(err, "%s, as the file's decimal mark is '%c'", err->text, table->point);
    csv_table_blame(table, column, err);
    return rc;
}

/* Most cells are a bare number, and need one pass. Returns what follows, or NULL for any other cell. */
static const char *read_bare_number(const struct csv_table *table, const char *at, float *value, bool *last)
{
    if (table->delimiter == ' ' || table->delimiter == table->point ||
        !(at = number_parse(at, table->point, value)))
        return NULL;
    at += *at == '\r';
    *last = *at == '\n';
    return *last || *at == table->delimiter ? at + 1 : NULL;
}

/* Whether the record is one to skip: blank, or a comment. */
static bool is_filler(const struct csv_table *table, const char *at, const char *end)
{
    bool comment = at[0] == '#' && (table->delimiter != ' ' || at[1] == ' '), blank = true;
    size_t count = 0;
    for (struct cell cell = { 0 }; !cell.last && (blank || comment); count++) {
        at = csv_cell(at, end, table->delimiter, &cell);
        blank = blank && cell.length == 0;
        comment = comment && !cell.unclosed && (count == 0 || table->delimiter == ' ' || cell.length == 0);
    }
    return blank || comment;
}

static ls_status parse_row(const struct csv_table *table, const char **cursor, struct piece *piece)
{
    struct dataset *set = &piece->rows.set;
    float *values = set->values + set->rows * set->features;
    const char *at = *cursor;
    size_t column = 0, width = 0, newlines = 1;
    for (struct cell cell = { 0 }; !cell.last; column++) {
        int use = column < table->width ? table->uses[column] : CSV_UNUSED;
        float *value = use == CSV_LABEL ? set->labels + set->rows : values + LS_MAX(use, 0);
        const char *next = use == CSV_UNUSED ? NULL : read_bare_number(table, at, value, &cell.last);
        if (!next) {
            next = csv_cell(at, piece->end, table->delimiter, &cell);
            if (cell.unclosed)
                return ls_fail(&piece->err, LS_INVALID, "column %zu: a quote is never closed", column);
            if (use != CSV_UNUSED && !csv_number(&cell, table->point, value))
                return refuse_cell(table, column, &cell, &piece->err);
            for (; at < next - 1; at++)
                newlines += *at == '\n';
            width = cell.length ? column + 1 : width;
        }
        at = next;
    }
    if (column < table->width || width > table->width)
        return ls_fail(&piece->err, LS_INVALID, "has %zu cells, but the table has %zu columns", column,
                       table->width);
    set->rows++;
    piece->lines += newlines;
    *cursor = at;
    return LS_OK;
}

static ls_status parse_piece(const void *context, struct piece *piece)
{
    const struct csv_table *table = context;
    ls_status rc = LS_OK;
    for (const char *at = piece->begin; rc == LS_OK && at < piece->end;) {
        at = lines_skip_mark(at);
        if (!is_digit(*at) && is_filler(table, at, piece->end)) {
            for (const char *end = csv_cut(table->delimiter, at, at, piece->end);
                 at < (end ? end : piece->end); at++)
                piece->lines += *at == '\n';
            continue;
        }
        rc = builder_reserve(&piece->rows, 1, table->features, &piece->err);
        if (rc == LS_OK)
            rc = parse_row(table, &at, piece);
    }
    return rc;
}

static const char *cut(const void *context, const char *begin, const char *from, const char *end)
{
    return csv_cut(((const struct csv_table *)context)->delimiter, begin, from, end);
}

/* Reads enough whole lines to judge by, and sets *end after them. */
static ls_status read_sample(struct lines *lines, const char **end, struct ls_error *err)
{
    for (size_t size = SAMPLE_BYTES;; size *= 4) {
        ls_status rc = lines_fill(lines, size, err);
        if (rc != LS_OK)
            return rc;
        size_t count = 0;
        *end = lines->data;
        for (const char *at = lines->data; at < lines->data + lines->length; at++) {
            if (*at == '\n') {
                count += at - *end > 1;
                *end = at + 1;
            }
        }
        if (lines->ended || count >= FEWEST_SAMPLE_LINES || (count > 1 && size >= LINES_LONGEST))
            return LS_OK;
        if (size >= LINES_LONGEST)
            return ls_fail(err, LS_INVALID, "its first lines are longer than the limit of %d MiB",
                           LINES_LONGEST >> 20);
    }
}

/* The label's name, then those of the features. */
static cJSON *used_names(const struct csv_table *table)
{
    const char **used = memory_new(table->features + 1, sizeof *used);
    for (size_t i = 0; i < table->width; i++)
        if (table->uses[i] != CSV_UNUSED)
            used[table->uses[i] == CSV_LABEL ? 0 : table->uses[i] + 1] = table->names[i];
    cJSON *names = cJSON_CreateStringArray(used, (int)table->features + 1);
    free(used);
    return names;
}

/* The first header settles the columns; later files may have them in any order. */
static ls_status align_columns(struct load *load, struct csv_table *table, struct ls_error *err)
{
    cJSON *names = used_names(table);
    if (!*load->columns) {
        *load->columns = names;
        return LS_OK;
    }
    bool same = cJSON_Compare(names, *load->columns, true);
    cJSON_Delete(names);
    if (same)
        return LS_OK;
    const cJSON *label = (*load->columns)->child, features = { .type = cJSON_Array, .child = label->next };
    free(table->uses);
    table->features = 0;
    ls_status rc =
        csv_table_choose(table, &(struct dataset_request){ .label = label, .features = &features }, err);
    return rc == LS_OK ? rc : ls_wrap(err, rc, "its columns differ from those of the first file");
}

static ls_status read_body(struct load *load, struct lines *lines, struct csv_table *table,
                           struct ls_error *err)
{
    ls_status rc = table->names ? align_columns(load, table, err) : LS_OK;
    if (rc == LS_OK)
        rc = builder_shape(&load->builder, DATASET_FLOATS, table->features, err);
    if (rc != LS_OK)
        return rc;
    lines_skip(lines, (size_t)(table->body - lines->data));
    return lines_parse(lines, &(struct line_parser){ table, cut, parse_piece }, load, err);
}

static ls_status read_csv(struct load *load, struct input *in, struct ls_error *err)
{
    struct lines lines = { .in = in };
    struct csv_table table = { 0 };
    const char *end = NULL;
    ls_status rc = read_sample(&lines, &end, err);
    if (rc == LS_OK)
        rc = csv_table_detect(lines.data, end, lines.ended, load->request, &table, err);
    if (rc == LS_OK && table.body)
        rc = read_body(load, &lines, &table, err);
    else if (rc == LS_OK && !lines.ended)
        rc =
            ls_fail(err, LS_INVALID, "no row in its first %zu bytes; is a quote never closed?", lines.length);
    csv_table_free(&table);
    lines_free(&lines);
    return rc;
}

static bool recognise(const struct input *in)
{
    char *text = lines_preview(in);
    bool table = text && text[strspn(text, " \n")] != '{'; /* Not JSON. */
    free(text);
    return table;
}

const struct format format_csv = {
    .name = "csv", .has_columns = true, .recognise = recognise, .read = read_csv
};
