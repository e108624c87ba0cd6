/* Distinct strings, in the order of their arrival, each with a number. */
#pragma once

#include "worker/data/column.h"

struct word {
    char *text; /* A NUL follows. */
    size_t length;
    uint64_t hash, value;
};

/* Starts as { 0 }. */
struct dictionary {
    struct word *words;
    size_t count;
    uint32_t *slots; /* A word's place plus 1, or 0. */
    size_t slot_count;
};

/* Both results last until the next addition. A new word has the value 0. */
struct word *dictionary_find(const struct dictionary *dictionary, struct string key);
struct word *dictionary_add(struct dictionary *dictionary, struct string key);
void dictionary_free(struct dictionary *dictionary); /* Leaves it empty. */

struct string string_of(const char *text);
/* By bytes, like strcmp. */
int string_compare(struct string a, struct string b);
