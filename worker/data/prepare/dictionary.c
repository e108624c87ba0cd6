#include "worker/data/prepare/dictionary.h"

#include <stdlib.h>
#include <string.h>

#include <xxhash.h>

#include "base/memory.h"

static uint32_t *slot_of(const struct dictionary *d, struct string key, uint64_t hash)
{
    for (size_t at = hash;; at++) {
        uint32_t *slot = &d->slots[at & (d->slot_count - 1)];
        if (!*slot)
            return slot;
        const struct word *word = &d->words[*slot - 1];
        if (word->hash == hash && string_compare((struct string){ word->text, word->length }, key) == 0)
            return slot;
    }
}

struct word *dictionary_find(const struct dictionary *dictionary, struct string key)
{
    uint32_t found = dictionary->count ? *slot_of(dictionary, key, XXH3_64bits(key.data, key.length)) : 0;
    return found ? &dictionary->words[found - 1] : NULL;
}

static void grow(struct dictionary *d)
{
    d->slot_count = LS_MAX(2 * d->slot_count, 16);
    d->words = memory_resize(d->words, d->slot_count / 2, sizeof *d->words);
    free(d->slots);
    d->slots = memory_new(d->slot_count, sizeof *d->slots);
    for (size_t i = 0; i < d->count; i++) {
        const struct word *word = &d->words[i];
        *slot_of(d, (struct string){ word->text, word->length }, word->hash) = (uint32_t)i + 1;
    }
}

struct word *dictionary_add(struct dictionary *dictionary, struct string key)
{
    if (dictionary->count == dictionary->slot_count / 2)
        grow(dictionary);
    uint64_t hash = XXH3_64bits(key.data, key.length);
    uint32_t *slot = slot_of(dictionary, key, hash);
    if (!*slot) {
        char *text = memory_new(key.length + 1, 1);
        if (key.length)
            memcpy(text, key.data, key.length);
        dictionary->words[dictionary->count++] = (struct word){ text, key.length, hash, 0 };
        *slot = (uint32_t)dictionary->count;
    }
    return &dictionary->words[*slot - 1];
}

void dictionary_free(struct dictionary *dictionary)
{
    for (size_t i = 0; i < dictionary->count; i++)
        free(dictionary->words[i].text);
    free(dictionary->words);
    free(dictionary->slots);
    *dictionary = (struct dictionary){ 0 };
}

struct string string_of(const char *text)
{
    return (struct string){ text, strlen(text) };
}

int string_compare(struct string a, struct string b)
{
    int order = a.length && b.length ? memcmp(a.data, b.data, LS_MIN(a.length, b.length)) : 0;
    return order ? order : (a.length > b.length) - (a.length < b.length);
}
