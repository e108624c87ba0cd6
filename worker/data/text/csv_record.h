/* The cells of delimited text, whose last byte must be LF. A separator of ' ' stands for any run of blanks.
 */
#pragma once

#include "worker/data/column.h"

struct csv_cell {
    struct string text; /* Without its quotes and the blanks around it. Quotes inside are still doubled. */
    bool quoted;
    bool last;     /* Of its record. */
    bool unclosed; /* Its quote runs to the end of the text. */
    bool stray;    /* Its quote swallows lines, and ends where no cell does. */
};

/* Reads the cell at `at`, and returns where the next cell or record starts. */
const char *csv_read_cell(const char *at, const char *end, char separator, struct csv_cell *out);
/* Undoubles quotes and turns CRLF into LF. `out` has room for the cell's text. Returns the length. */
size_t csv_unquote(const struct csv_cell *cell, char *out);

/* The cells of a record, one by one. */
struct csv_walk {
    const char *at, *end;
    char separator;
    struct csv_cell cell;
};

struct csv_walk csv_walk_start(const char *record, const char *end, char separator);
bool csv_walk_next(struct csv_walk *walk);

size_t csv_count_lines(const char *begin, const char *end);
/* Whether the record at `at` is spelt as `record`, which lacks its line end. */
bool csv_repeats(const char *at, const char *end, struct string record);
