#include "worker/data/text/names.h"

#include <stdlib.h>
#include <string.h>

#include "base/memory.h"

struct string name_of(const struct field *field)
{
    return (struct string){ field->name, strlen(field->name) };
}

/* The place that has the name, or else the one that would. */
static uint32_t *place_of(const struct name_index *index, const struct field *fields, struct string name)
{
    uint64_t hash = 0;
    for (size_t i = 0; i < name.length; i++)
        hash = (hash + (uint8_t)name.data[i] + 1) * 0x9e3779b97f4a7c15U;
    for (size_t at = hash >> 32;; at++) {
        uint32_t *place = &index->places[at & (index->size - 1)];
        if (*place == 0 || name_is(&fields[*place - 1], name))
            return place;
    }
}

ptrdiff_t name_index_find(const struct name_index *index, const struct field *fields, struct string name)
{
    return index->size ? (ptrdiff_t)*place_of(index, fields, name) - 1 : -1;
}

void name_index_add(struct name_index *index, const struct field *fields, size_t field)
{
    size_t from = field;
    if (2 * field >= index->size) {
        free(index->places);
        index->size = LS_MAX(4 * index->size, 16U);
        index->places = memory_new(index->size, sizeof *index->places);
        from = 0;
    }
    for (; from <= field; from++) {
        uint32_t *place = place_of(index, fields, name_of(&fields[from]));
        *place = *place ? *place : (uint32_t)from + 1;
    }
}

void name_index_free(struct name_index *index)
{
    free(index->places);
    *index = (struct name_index){ 0 };
}
