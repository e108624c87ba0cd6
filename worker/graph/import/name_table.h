/* Numbers names in the order in which they first come. Equal text with another hash is another name. */
#pragma once

#include "base/text.h"
#include "worker/data/column.h"

struct name_entry {
    uint64_t hash, start;
    uint64_t value; /* This and the next two are the caller's, and start as 0. */
    uint32_t length;
    uint8_t type, flags;
};

/* Starts zeroed. */
struct name_table {
    struct name_entry *entries;
    uint32_t *slots; /* An entry's number plus 1, or 0. */
    size_t count, slot_count;
    struct text text;
};

/* `count` if it is absent. */
size_t name_table_find(const struct name_table *table, uint64_t hash, struct string name);
/* The name must be absent. */
struct name_entry *name_table_add(struct name_table *table, uint64_t hash, struct string name);
void name_table_empty(struct name_table *table); /* Keeps its memory. */
void name_table_free(struct name_table *table);

static inline struct string name_table_name(const struct name_table *table, size_t number)
{
    return (struct string){ table->text.data + table->entries[number].start, table->entries[number].length };
}

/* With the room that it has grown ahead. */
static inline uint64_t name_table_bytes(const struct name_table *table)
{
    return 2 * (table->text.length + table->count * (sizeof *table->entries + 2 * sizeof *table->slots));
}
