#include "agent/seen_keys.h"

#include <string.h>

enum { SLOTS = 2 * SEEN_KEYS_KEPT };

/* FNV-1a, over the NUL too. */
static uint64_t hash_string(uint64_t hash, const char *string)
{
    do
        hash = (hash ^ (unsigned char)*string) * UINT64_C(0x100000001b3);
    while (*string++);
    return hash;
}

/* Never 0, which marks a free slot. */
static uint64_t hash_key(const char *scope, const char *key)
{
    uint64_t hash = hash_string(hash_string(UINT64_C(0xcbf29ce484222325), scope), key);
    return hash ? hash : 1;
}

static size_t find_slot(const uint64_t *table, uint64_t hash)
{
    size_t slot = (hash ^ hash >> 32) % SLOTS;
    while (table[slot] && table[slot] != hash)
        slot = (slot + 1) % SLOTS;
    return slot;
}

bool seen_keys_has(const struct seen_keys *keys, const char *scope, const char *key)
{
    uint64_t hash = hash_key(scope, key);
    return keys->tables[0][find_slot(keys->tables[0], hash)] ||
           keys->tables[1][find_slot(keys->tables[1], hash)];
}

void seen_keys_add(struct seen_keys *keys, const char *scope, const char *key)
{
    if (keys->count == SEEN_KEYS_KEPT) {
        keys->current = !keys->current;
        keys->count = 0;
        memset(keys->tables[keys->current], 0, sizeof keys->tables[0]);
    }
    uint64_t hash = hash_key(scope, key), *table = keys->tables[keys->current];
    table[find_slot(table, hash)] = hash;
    keys->count++;
}
