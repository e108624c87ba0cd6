/* Thrift's compact protocol, in which footers and page headers are written. A failure sticks: all later calls
 * give zeros, so callers check once at the end. */
#pragma once

#include "worker/data/column.h"

struct thrift {
    const uint8_t *at, *end;
    bool failed;
    bool ran_out; /* The failure is that more bytes were needed. */
};

/* Starts as { 0 } for each struct. Exactly one of the functions below takes its value. */
struct thrift_field {
    int id, type;
};

/* False at the struct's end. */
bool thrift_next(struct thrift *in, struct thrift_field *field);
void thrift_skip(struct thrift *in, const struct thrift_field *field);
bool thrift_boolean(struct thrift *in, const struct thrift_field *field);
int64_t thrift_integer(struct thrift *in, const struct thrift_field *field);
int32_t thrift_int32(struct thrift *in, const struct thrift_field *field);
struct string thrift_binary(struct thrift *in, const struct thrift_field *field);
/* Checks that the value is a struct, whose fields follow. */
void thrift_enter(struct thrift *in, const struct thrift_field *field);
/* The length of a list of structs, which follow. It is at most the number of bytes left. */
size_t thrift_structs(struct thrift *in, const struct thrift_field *field);
/* Reads a union's body, and tells which member it has, or 0. */
int thrift_choice(struct thrift *in);

/* Parquet's encodings use the same variable-length integers. */
uint64_t thrift_varint(struct thrift *in);
int64_t thrift_zigzag(struct thrift *in);
