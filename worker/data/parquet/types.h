/* The elements of a schema, and what their types and annotations mean. */
#pragma once

#include "worker/data/parquet/schema.h"
#include "worker/data/parquet/thrift.h"

enum repetition { REQUIRED, OPTIONAL, REPEATED };

/* Numbered as the members of the format's LogicalType. The older converted types are mapped to these. */
enum logical {
    LOGICAL_NONE,
    LOGICAL_STRING,
    LOGICAL_MAP,
    LOGICAL_LIST,
    LOGICAL_ENUM,
    LOGICAL_DECIMAL,
    LOGICAL_DATE,
    LOGICAL_TIME,
    LOGICAL_TIMESTAMP,
    LOGICAL_INTERVAL,
    LOGICAL_INTEGER,
    LOGICAL_NULL,
    LOGICAL_JSON,
    LOGICAL_BSON,
    LOGICAL_UUID,
    LOGICAL_FLOAT16,
    LOGICAL_OTHER,
};

struct annotation {
    enum logical logical;
    int scale; /* Of a decimal, a time or a timestamp. */
    int bits;
    bool is_unsigned, is_local;
    int precision;
};

struct node {
    struct string name;
    int physical; /* -1 for a group. */
    int length, repetition, children;
    struct annotation annotation;
};

void parquet_node_read(struct thrift *in, struct node *out);
/* Fills in all that follows from the type of a node that is no group, `stored` and `refusal` included. */
void parquet_node_describe(const struct node *node, struct field *field, struct leaf *leaf);
