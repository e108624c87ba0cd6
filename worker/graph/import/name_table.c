#include "worker/graph/import/name_table.h"

#include <stdlib.h>
#include <string.h>

#include "base/memory.h"

enum { FEWEST_SLOTS = 64 };

size_t name_table_find(const struct name_table *table, uint64_t hash, struct string name)
{
    size_t mask = table->slot_count - 1;
    for (size_t slot = hash & mask; table->count && table->slots[slot]; slot = (slot + 1) & mask) {
        const struct name_entry *entry = &table->entries[table->slots[slot] - 1];
        if (entry->hash == hash && entry->length == name.length &&
            memcmp(table->text.data + entry->start, name.data, name.length) == 0)
            return table->slots[slot] - 1;
    }
    return table->count;
}

static void give_slot(struct name_table *table, size_t number)
{
    size_t mask = table->slot_count - 1, slot = table->entries[number].hash & mask;
    while (table->slots[slot])
        slot = (slot + 1) & mask;
    table->slots[slot] = (uint32_t)number + 1;
}

static void grow(struct name_table *table)
{
    table->slot_count = LS_MAX(2 * table->slot_count, (size_t)FEWEST_SLOTS);
    table->entries = memory_resize(table->entries, table->slot_count / 2, sizeof *table->entries);
    free(table->slots);
    table->slots = memory_new(table->slot_count, sizeof *table->slots);
    for (size_t number = 0; number < table->count; number++)
        give_slot(table, number);
}

struct name_entry *name_table_add(struct name_table *table, uint64_t hash, struct string name)
{
    if (table->count == table->slot_count / 2)
        grow(table);
    struct name_entry *entry = &table->entries[table->count];
    *entry =
        (struct name_entry){ .hash = hash, .start = table->text.length, .length = (uint32_t)name.length };
    text_append(&table->text, name.data, name.length);
    give_slot(table, table->count++);
    return entry;
}

void name_table_empty(struct name_table *table)
{
    if (table->count)
        memset(table->slots, 0, table->slot_count * sizeof *table->slots);
    table->count = table->text.length = 0;
}

void name_table_free(struct name_table *table)
{
    free(table->entries);
    free(table->slots);
    text_free(&table->text);
    *table = (struct name_table){ 0 };
}
