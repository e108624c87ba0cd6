/* An open JSON Lines file, as jsonl_open.c finds it and jsonl_rows.c reads it. */
#pragma once

#include "worker/data/text/names.h"
#include "worker/data/text/sheet.h"

/* The first file's, which all files of a source share. */
struct jsonl_columns {
    struct field *fields;
    struct value_type *types;
    size_t count;
    struct name_index index;
    struct spelling spelling;
    bool closed; /* The caller has named all that it will read, so further keys do not matter. */
};

struct jsonl {
    struct reader base;
    struct ranges file;
    struct jsonl_columns *columns;
    bool owns_columns;
};

LS_MUST_USE ls_status jsonl_read_rows(struct reader_cursor *cursor, size_t most, struct rows *out,
                                      struct ls_error *err);
