/* What a cell's text stands for. A byte that is no part of a number must follow each text. */
#pragma once

#include "base/json.h"
#include "worker/data/text/dates.h"

enum value_kind {
    KIND_NUMBER,
    KIND_INTEGER,
    KIND_UNSIGNED,
    KIND_BOOLEAN,
    KIND_DATE,
    KIND_TIMESTAMP,
    KIND_TEXT
};

/* How to read one column. */
struct value_type {
    enum value_kind kind;
    enum date_order order;
    bool declared; /* By data.csv.types. */
    bool rounds;   /* It holds no ids, so 007 may become 7, and a long integer the nearest double. */
};

/* How one file spells its values. */
struct spelling {
    char point;
    bool point_declared;
    const cJSON *missing; /* Words that are gaps in every column, text included. May be NULL. */
};

union value {
    double number;
    int64_t integer;
    uint8_t byte;
};

/* Whether the text is one of `words`, which end with NULL, in any case. */
bool value_is_one_of(struct string text, const char *const *words);
/* Empty, or listed in `missing`. */
bool value_is_missing(const struct spelling *spelling, struct string text);
/* Such as NA and null, which are gaps wherever text is not expected. */
bool value_is_gap_word(struct string text);
/* With that decimal mark and no thousands separators; also infinity. */
bool value_number(struct string text, char point, double *out);
/* With thousands separators. *doubtful if the other decimal mark makes it a number too, as with 1,234. */
bool value_grouped_number(struct string text, char point, double *out, bool *doubtful);
bool value_boolean(struct string text, uint8_t *out);

enum digits { DIGITS_NONE, DIGITS_SHORT, DIGITS_INT64, DIGITS_UINT64, DIGITS_LONGER, DIGITS_PADDED };
/* What it takes to keep a whole number as it is written. DIGITS_SHORT fit a double; DIGITS_PADDED are like
 * 007. */
enum digits value_digits(struct string text, int64_t *out);
/* Likewise, but 5.0 is whole too, as pandas writes the integers of a column with gaps. */
enum digits value_whole(struct string text, int64_t *out);

/* Reads text that is not missing as any kind but KIND_TEXT. An error says which setting would settle it. */
LS_MUST_USE ls_status value_parse(struct string text, const struct value_type *type,
                                  const struct spelling *spelling, union value *out, bool *gap,
                                  struct ls_error *err);
