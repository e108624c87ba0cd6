/* A source's files as one table, cut into parts that can be read independently and in bounded memory. The
 * parts depend only on the files, never on the number of threads or workers. Errors name the file, the place
 * and the cause. An open table may be used by many threads at once, and each cursor by one. */
#pragma once

#include <stdatomic.h>

#include "run/spec.h"
#include "worker/data/column.h"

struct table;
struct table_cursor;

struct table_request {
    struct spec_source source; /* Its paths are local. */
    const char *folder;        /* Where relative paths start. */
    const cJSON *csv;          /* spec.data.csv, or NULL. */
    /* Hints for formats that must guess at a header or choose among datasets. Each may be NULL. */
    const cJSON *label, *features;
    /* For callers that do not train: the names of all the columns that they will read. May be NULL. */
    const cJSON *columns;
    const cJSON
        *missing;    /* The training rows' spellings of a gap in text, in place of a guess. May be NULL. */
    bool unlabelled; /* The caller takes no column for the label. */
    atomic_llong *ticks; /* Raised now and then as reading advances. May be NULL. */
};

struct table_schema {
    const char *format;
    const struct field *fields;
    size_t field_count;
    bool named;         /* If not, the names are the indices, as for CSV without a header. */
    ptrdiff_t label;    /* The field that the format itself makes the label, or -1. */
    size_t index_start; /* The stored fields from this one on are an index that pandas saved. Else 0. */
    const cJSON *notes; /* What was detected, such as the separator, for people. May be NULL. */
};

struct table_part {
    const char *path;
    uint64_t stored_bytes;
    int64_t rows; /* -1 if only reading tells. */
};

/* Bounds that all of a part's values keep to, from a file's statistics or its folder's name. */
struct table_bounds {
    bool has_numbers, has_strings;
    double least, greatest; /* NaN aside, rounded outwards. */
    struct string first, last;
    bool no_gaps, only_gaps; /* False when not known. */
};

struct table_pick {
    size_t field;
    bool as_text; /* For a guessed field: the cells as they are spelt. */
};

LS_MUST_USE ls_status table_open(const struct table_request *request, struct table **out,
                                 struct ls_error *err);
void table_close(struct table *table); /* Accepts NULL. */

const struct table_schema *table_schema(const struct table *table);
/* The file that the schema starts from, for messages. */
const char *table_first_path(const struct table *table);
size_t table_part_count(const struct table *table);
struct table_part table_part(const struct table *table, size_t part);
struct table_bounds table_bounds(const struct table *table, size_t part, size_t field);

LS_MUST_USE ls_status table_cursor_open(const struct table *table, size_t part,
                                        const struct table_pick *picks, size_t pick_count,
                                        struct table_cursor **out, struct ls_error *err);
/* Gives 1 to `most` rows, fewer where they are large, and none at the part's end. They last until the next
 * call. */
LS_MUST_USE ls_status table_cursor_read(struct table_cursor *cursor, size_t most, struct rows *out,
                                        struct ls_error *err);
/* Before the first read: passes over `count` rows, or all, without decoding them where the format allows. */
LS_MUST_USE ls_status table_cursor_skip(struct table_cursor *cursor, uint64_t count, struct ls_error *err);
/* Puts the file and the place of that row of the last read before the error. */
void table_cursor_blame(const struct table_cursor *cursor, size_t row, struct ls_error *err);
void table_cursor_close(struct table_cursor *cursor); /* Accepts NULL. */
