/* The rows of a query as JSON and CSV. Each function appends to `out`, without a line end. */
#pragma once

#include "store/query.h"

struct row {
    const struct store_column *columns;
    size_t count;
    const char *const *values; /* NULL stands for the header in CSV. */
};

/* The value as every format but exact CSV shows it: times in RFC 3339, and booleans in full. It may be kept
 * in `room`. */
enum { ROW_ROOM_SIZE = 48 };
const char *row_readable(enum store_kind kind, const char *value, char room[ROW_ROOM_SIZE]);

/* The members of an object, without its braces. Numbers that are not finite become strings. */
void row_write_json(struct text *out, const struct row *row);
/* Unless `exact`, values are readable, and text that a spreadsheet would take for a formula starts with an
 * apostrophe. */
void row_write_csv(struct text *out, const struct row *row, bool exact);
