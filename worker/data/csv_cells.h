/* The cells of delimited text. Every function here needs text whose last byte is LF. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

struct cell {
    const char *text; /* Without its quotes and the blanks around it. Quotes inside are still doubled. */
    size_t length;
    bool last;     /* Of its record. */
    bool unclosed; /* Its quote runs to the end of the text. */
};

/* Reads the cell at `at` and returns where the next cell or record starts. A `delimiter` of ' ' stands for
 * any run of blanks. */
const char *csv_cell(const char *at, const char *end, char delimiter, struct cell *out);

/* The end of the first record that ends after `from`, or NULL. A record starts at `begin`. Here the text may
 * end anywhere. */
const char *csv_cut(char delimiter, const char *begin, const char *from, const char *end);

/* A number with this decimal mark, or true or false in any case. */
bool csv_number(const struct cell *cell, char point, float *out);
/* Whether the cell is one of `words`, which end with NULL, in any case. */
bool csv_is_one_of(const struct cell *cell, const char *const *words);
