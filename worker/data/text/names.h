/* Finds columns by name, among very many. */
#pragma once

#include "worker/data/column.h"

/* Starts as { 0 }. Borrows nothing: each call is given the same fields. */
struct name_index {
    uint32_t *places; /* A field's index plus 1, or 0. */
    size_t size;
};

/* The first field with that name, or -1. */
ptrdiff_t name_index_find(const struct name_index *index, const struct field *fields, struct string name);
/* Adds the next field, all before which have been added. */
void name_index_add(struct name_index *index, const struct field *fields, size_t field);
void name_index_free(struct name_index *index);

struct string name_of(const struct field *field);

static inline bool name_is(const struct field *field, struct string name)
{
    size_t i = 0;
    while (i < name.length && field->name[i] && field->name[i] == name.data[i])
        i++;
    return i == name.length && !field->name[i];
}
