#include "agent/spool/seen_keys.h"

#include <endian.h>
#include <string.h>
#include <xxhash.h>

uint64_t seen_keys_hash(const char *scope, const char *key)
{
    uint64_t hash = XXH3_64bits_withSeed(key, strlen(key), XXH3_64bits(scope, strlen(scope)));
    return hash ? hash : 1;
}

bool seen_keys_has(const struct seen_keys *keys, uint64_t hash)
{
    for (size_t link = keys->heads[hash % LS_COUNT(keys->heads)]; link; link = keys->links[link - 1])
        if (keys->ring[link - 1] == hash)
            return true;
    return false;
}

void seen_keys_add(struct seen_keys *keys, uint64_t hash)
{
    size_t place = keys->count % SEEN_KEYS_KEPT;
    if (keys->count++ >= SEEN_KEYS_KEPT) { /* The oldest key is the last of its chain. */
        uint16_t *link = &keys->heads[keys->ring[place] % LS_COUNT(keys->heads)];
        while (*link != place + 1)
            link = &keys->links[*link - 1];
        *link = 0;
    }
    uint16_t *head = &keys->heads[hash % LS_COUNT(keys->heads)];
    keys->ring[place] = hash;
    keys->links[place] = *head;
    *head = (uint16_t)(place + 1);
}

void seen_keys_save(const struct seen_keys *keys, size_t most, struct text *out)
{
    for (uint64_t i = keys->count - LS_MIN(keys->count, LS_MIN(most, SEEN_KEYS_KEPT)); i < keys->count; i++)
        text_append(out, &(uint64_t){ htole64(keys->ring[i % SEEN_KEYS_KEPT]) }, sizeof(uint64_t));
}

void seen_keys_load(struct seen_keys *keys, const char *saved, size_t length)
{
    uint64_t hash;
    for (size_t at = 0; at + sizeof hash <= length; at += sizeof hash) {
        memcpy(&hash, saved + at, sizeof hash);
        seen_keys_add(keys, le64toh(hash));
    }
}
