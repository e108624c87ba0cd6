/* A Parquet schema as fields: one for each child of its root. */
#pragma once

#include <stdatomic.h>

#include "base/error.h"
#include "worker/data/column.h"

/* Numbered as in the format. */
enum physical {
    PHYSICAL_BOOLEAN,
    PHYSICAL_INT32,
    PHYSICAL_INT64,
    PHYSICAL_INT96,
    PHYSICAL_FLOAT,
    PHYSICAL_DOUBLE,
    PHYSICAL_BYTES,
    PHYSICAL_FIXED,
};

/* How a stored value becomes an element. */
enum conversion {
    CONVERT_NOTHING,
    CONVERT_INT32,
    CONVERT_UINT32,
    CONVERT_UINT8,
    CONVERT_FLOAT16,
    CONVERT_INT96,
    CONVERT_FIXED,
    CONVERT_UUID,
    CONVERT_DECIMAL,
};

enum { DECIMAL_MOST_DIGITS = 76 };

/* Where the values of a field without a refusal lie, and how they are stored. */
struct leaf {
    size_t index; /* Among a row group's column chunks. */
    enum physical physical;
    enum conversion conversion;
    size_t width;        /* Of a stored value; 0 for PHYSICAL_BYTES, and 1 for unpacked booleans. */
    size_t element_size; /* Of a converted one. */
    int decimal_scale;
    bool is_unsigned;
    bool ordered; /* We know the order that its statistics follow. */
    /* Lists around the value, which is also the greatest repetition level. */
    uint8_t depth;
    /* The definition levels of a value that is there, and of an empty list at each depth. */
    uint8_t present, empty[FIELD_MOST_AXES];
};

/* The files of a data set mostly have the same schema, and then share this. */
struct parquet_schema {
    atomic_size_t users;
    char *source;
    size_t source_length;
    struct field *fields;
    struct leaf *leaves; /* One for each field. */
    size_t field_count, chunk_count;
};

/* `source` is the footer's list of schema elements. Gives `known`, which may be NULL, if that is the same. */
LS_MUST_USE ls_status parquet_schema_parse(struct string source, struct parquet_schema *known,
                                           struct parquet_schema **out, struct ls_error *err);
void parquet_schema_release(struct parquet_schema *schema); /* Accepts NULL. */
