/* The cells of delimited text, whose last byte must be LF. A separator of ' ' stands for any run of blanks.
 */
#pragma once

#include "worker/data/column.h"

struct csv_dialect {
    char separator;
    bool backslashes; /* Within quotes, one escapes a quote or another backslash, as Spark writes them. */
};

struct csv_cell {
    struct string text; /* Without its quotes and the blanks around it. Quotes inside are still escaped. */
    bool quoted;
    bool backslashes; /* It is quoted, in such a dialect. */
    bool last;        /* Of its record. */
    bool unclosed;    /* Its quote runs to the end of the text. */
    bool stray;       /* Its quote swallows lines, and ends where no cell does. */
};

/* Whether an odd run of backslashes, from `begin` on, comes before `at`. */
bool csv_is_escaped(const char *begin, const char *at);
/* Reads the cell at `at`, and returns where the next cell or record starts. */
const char *csv_read_cell(const char *at, const char *end, struct csv_dialect dialect, struct csv_cell *out);
/* Undoes escapes, and turns CRLF into LF. `out` has room for the cell's text. Returns the length. */
size_t csv_unquote(const struct csv_cell *cell, char *out);

/* The cells of a record, one by one. */
struct csv_walk {
    const char *at, *end;
    struct csv_dialect dialect;
    struct csv_cell cell;
};

struct csv_walk csv_walk_start(const char *record, const char *end, struct csv_dialect dialect);
bool csv_walk_next(struct csv_walk *walk);

/* Whether the text has a backslash before a quote. */
bool csv_has_escape(const char *begin, const char *end);
/* Whether the dialect leaves a quote that neither opens nor closes a cell. `whole` if no text follows. */
bool csv_misquotes(const char *begin, const char *end, bool whole, struct csv_dialect dialect);

size_t csv_count_lines(const char *begin, const char *end);
/* Whether the record at `at` is spelt as `record`, which lacks its line end. */
bool csv_repeats(const char *at, const char *end, struct string record);
