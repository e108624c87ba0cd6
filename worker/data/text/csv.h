/* An open CSV file, as csv_open.c finds it and csv_rows.c reads it. */
#pragma once

#include "worker/data/text/sheet.h"

struct csv {
    struct reader base;
    struct ranges file;
    struct spelling spelling;
    struct value_type *types;
    struct field *fields; /* NULL if they are the first file's, as the types then are. */
    cJSON *notes;
    struct text header; /* As joined files repeat it; empty if such a line could be a row. */
    bool escape_declared;
    bool bare_numbers; /* A cell that reads as a number is one. */
};

LS_MUST_USE ls_status csv_read_rows(struct reader_cursor *cursor, size_t most, struct rows *out,
                                    struct ls_error *err);
