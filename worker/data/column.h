/* Stored rows, column by column: what every format is read into. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { FIELD_MOST_AXES = 8 };

/* Which member of column.values holds the elements. */
enum element {
    ELEMENT_BYTE,     /* bytes */
    ELEMENT_INTEGER,  /* integers */
    ELEMENT_UNSIGNED, /* integers, to be read as uint64_t */
    ELEMENT_FLOAT,    /* floats */
    ELEMENT_DOUBLE,   /* doubles */
    ELEMENT_STRING,   /* strings */
};

enum meaning {
    MEANING_NUMBER,
    MEANING_BOOLEAN,   /* Bytes, 0 or 1. */
    MEANING_PIXEL,     /* Bytes; a feature is the byte divided by 255. */
    MEANING_DECIMAL,   /* Strings of decimal digits, exact. */
    MEANING_DATE,      /* Integers: days since 1970. */
    MEANING_TIME,      /* Integers: 10^-scale seconds since midnight. */
    MEANING_TIMESTAMP, /* Integers: 10^-scale seconds since 1970. */
    MEANING_TEXT,
    MEANING_BINARY,
};

enum form {
    FORM_SINGLE, /* One element a row. */
    FORM_LIST,   /* Any number of them: a list, or a tensor or image in row-major order. */
    FORM_SPARSE, /* Likewise, each with an index. */
};

struct field {
    char *name;
    enum element element;
    enum meaning meaning;
    enum form form;
    int scale;
    size_t axes, shape[FIELD_MOST_AXES]; /* Of a tensor, as its first row has it; else no axes. */
    size_t depth;  /* For lists of lists, how many levels they have, from 2 to FIELD_MOST_AXES; else 0. */
    bool utc;      /* A time or timestamp is in UTC, not in some local time. */
    bool guessed;  /* The format has no types, so the column can also be read as text. */
    bool raw;      /* From a format of ready-made features, which are not standardised by default. */
    bool of_path;  /* A Hive partition: the names of folders give its values. */
    char *stored;  /* The file's own name for the type, for people. */
    char *refusal; /* Why the column cannot be read, or NULL. */
};

struct string {
    const char *data; /* No NUL follows. */
    size_t length;
};

struct shape {
    size_t axes, extents[FIELD_MOST_AXES];
};

/* One level of lists of lists. The outermost has a list for each row. List i holds the items [starts[i],
 * starts[i + 1]): lists of the next level, or elements at the last. */
struct nesting {
    const uint32_t *starts;
    const uint8_t *gaps; /* May be NULL. */
};

/* A gap takes a place in `values` like any other element, with no particular value. */
struct column {
    const struct field *field;
    const uint8_t *gaps; /* [rows]: 1 where the row has no value. NULL if none lacks one. */
    const uint32_t
        *starts; /* [rows + 1], unless FORM_SINGLE: row r has elements [starts[r], starts[r + 1]). */
    const uint8_t *element_gaps; /* Like `gaps`, within lists. */
    const uint32_t *indices;     /* For FORM_SPARSE: rising within a row. */
    const struct shape *shapes;  /* [rows], where tensors may differ from the field's shape. Else NULL. */
    /* Only printing needs these two. */
    const struct nesting *nesting; /* [field->depth]. Without it, lists of lists read as flat lists. */
    const uint16_t *nanoseconds;   /* For each timestamp of scale 6, 0 to 999 more. May be NULL. */
    union {
        const uint8_t *bytes;
        const int64_t *integers;
        const float *floats;
        const double *doubles;
        const struct string *strings;
    } values;
};

struct rows {
    size_t count;
    const struct column *columns; /* One for each column that was asked for, in that order. */
};
