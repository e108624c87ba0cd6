#include "worker/graph/import/edge_text.h"

#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "worker/data/text/guess.h"
#include "worker/data/text/ranges.h"
#include "worker/graph/import/edge_layout.h"

enum { SAMPLE_BYTES = 64 << 10 };

struct text_file {
    struct edge_reading *reading;
    struct ranges file;
    struct range range;
    struct edge_layout layout;
    struct text header; /* Joined files repeat it. */
    size_t least_cells, most_width;
    char point;
    bool noted_spaces;
    struct edge_line line;
};

static ls_status pass_preamble(struct range *range, const cJSON *settings, struct ls_error *err)
{
    ls_status rc = range_pass_lines(range, (size_t)LS_MAX(json_integer(settings, "skipRows", 0), 0), err);
    while (rc == LS_OK && !(range->ended && range->at == range->end)) {
        const char *at = range_skip_mark(range->at), *hint = at + (*at == '"');
        bool for_excel = range->line == 0 && strncasecmp(hint, "sep=", 4) == 0 && hint[4] && hint[5] &&
                         strchr("\"\r\n", hint[5]);
        if (range->at == range->end)
            rc = range_fill(range, err);
        else if (text_starts_with(at, "%%MatrixMarket"))
            return ls_fail(err, LS_INVALID,
                           "is a Matrix Market file, whose line of sizes is no edge; pass it and the "
                           "comments above with --csv skipRows=N, or data.csv.skipRows");
        else if (for_excel || edge_line_is_filler(at))
            rc = range_pass_lines(range, range->line + 1, err);
        else
            break;
    }
    return rc;
}

/* Goes on while a sample has nothing but separators. */
static ls_status find_layout(struct text_file *text, struct ls_error *err)
{
    struct range *range = &text->range;
    struct edge_reading *reading = text->reading;
    ls_status rc = pass_preamble(range, reading->list->csv, err);
    while (rc == LS_OK && !text->layout.columns.width && !(range->ended && range->at == range->end)) {
        while (rc == LS_OK && !range->ended && range->end - range->at < SAMPLE_BYTES)
            rc = range_fill(range, err);
        const struct edge_sample sample = { reading->list, text->file.path, range->at,      range->end,
                                            range->line,   range->ended,    reading->first, reading->notes };
        if (rc == LS_OK)
            rc = edge_layout_find(&sample, &text->layout, err);
        if (rc == LS_OK) {
            range->line += csv_count_lines(range->at, text->layout.body);
            range->at = text->layout.body;
        }
    }
    return rc;
}

static ls_status settle(struct text_file *text, struct ls_error *err)
{
    const struct edge_columns *columns = &text->layout.columns;
    struct edge_reading *reading = text->reading;
    if (!reading->first.width)
        reading->first = *columns;
    if ((reading->first.at[ROLE_RELATION] < 0) != (columns->at[ROLE_RELATION] < 0))
        return ls_fail(err, LS_INVALID, "has %zu columns, but the files before it have %zu", columns->width,
                       reading->first.width);
    size_t needed = 0;
    for (int role = 0; role < ROLE_COUNT; role++)
        needed = LS_MAX(needed, (size_t)(columns->at[role] + 1));
    bool ragged = reading->list->columns && needed < columns->width; /* What follows the edge is ignored. */
    text->least_cells = ragged ? needed : columns->width;
    text->most_width = ragged ? SIZE_MAX : columns->width;
    text->point = *json_string(reading->list->csv, "decimal", "");
    if (text->layout.header.length)
        text_append(&text->header, text->layout.header.data, text->layout.header.length);
    if (text->layout.dialect.quotes)
        text->file.dialect = text->layout.dialect.csv;
    return LS_OK;
}

static bool has_outer_space(struct string name)
{
    return name.length && (name.data[0] == ' ' || name.data[name.length - 1] == ' ');
}

static ls_status take_edge(struct text_file *text, struct ls_error *err)
{
    struct edge_reading *reading = text->reading;
    const struct string *cells = text->line.cells;
    const ptrdiff_t *at = text->layout.columns.at;
    struct named_edge edge = { { cells[at[ROLE_HEAD]], cells[at[ROLE_TAIL]] }, .weight = 1 };
    if (at[ROLE_RELATION] >= 0)
        edge.relation = cells[at[ROLE_RELATION]];
    ls_status rc = edge_check_names(reading->list, &edge, err);
    if (rc == LS_OK && at[ROLE_WEIGHT] >= 0)
        rc = edge_parse_weight(&edge, cells[at[ROLE_WEIGHT]], text->point, err);
    if (!text->noted_spaces &&
        (has_outer_space(edge.ends[0]) || has_outer_space(edge.ends[1]) || has_outer_space(edge.relation))) {
        text->noted_spaces = true;
        edge_note(reading->notes, "%s: line %zu: a name begins or ends with a space, which is part of it",
                  text->file.path, text->range.line + 1);
    }
    return rc == LS_OK ? reading->visit(reading->context, &edge, err) : rc;
}

/* Leaves range->at alone if the line needs more text. */
static ls_status take_line(struct text_file *text, struct ls_error *err)
{
    struct range *range = &text->range;
    struct edge_line *line = &text->line;
    const char *at = range_skip_mark(range->at);
    if (edge_line_is_filler(at) ||
        (text->header.length &&
         csv_repeats(at, range->end, (struct string){ text->header.data, text->header.length })))
        return range_pass_lines(range, range->line + 1, err);
    edge_line_split(line, at, range->end, text->layout.dialect);
    if (line->unclosed && !range->ended)
        return LS_OK;
    if (line->unclosed || line->stray)
        return ls_fail(err, LS_INVALID, "a quote is never closed");
    ls_status rc = LS_OK;
    bool comment = edge_line_is_marked(at) && (line->width < 2 || text->layout.dialect.csv.separator == ' ');
    if (line->width && line->count >= text->least_cells && line->width <= text->most_width)
        rc = take_edge(text, err);
    else if (line->width && !comment)
        rc = ls_fail(err, LS_INVALID, "has %zu cell%s, but the list has %zu columns", line->count,
                     line->count == 1 ? "" : "s", text->layout.columns.width);
    if (rc == LS_OK) {
        range->line += line->lines;
        range->at = line->next;
    }
    return rc;
}

static ls_status read_body(struct text_file *text, struct ls_error *err)
{
    struct range *range = &text->range;
    ls_status rc = LS_OK;
    while (rc == LS_OK && !(range->ended && range->at == range->end)) {
        const char *before = range->at;
        if (before < range->end && (rc = take_line(text, err)) == LS_INVALID)
            return range_refuse(range, range->line, err);
        if (rc == LS_OK && range->at == before)
            rc = range_fill(range, err);
    }
    return rc;
}

ls_status edge_text_read(struct edge_reading *reading, const struct input *in, struct ls_error *err)
{
    struct text_file *text = memory_new(1, sizeof *text);
    const cJSON *settings = reading->list->csv;
    text->reading = reading;
    ls_status rc = guess_check_settings(settings, err);
    if (rc == LS_OK)
        rc = ranges_open(in, json_string(settings, "encoding", NULL), &text->file, err);
    if (rc == LS_OK)
        rc = range_open_whole(&text->file, &text->range, err);
    if (rc == LS_OK && (rc = find_layout(text, err)) == LS_INVALID && text->range.in)
        input_find_damage(text->range.in, err);
    if (rc == LS_OK && text->layout.columns.width && (rc = settle(text, err)) == LS_OK)
        rc = read_body(text, err);
    range_close(&text->range);
    edge_line_free(&text->line);
    text_free(&text->header);
    free(text);
    return rc;
}
