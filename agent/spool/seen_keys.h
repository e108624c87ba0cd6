/* The Idempotency-Keys of recent requests, as 64-bit hashes, in fixed memory. */
#pragma once

#include <stdbool.h>

#include "base/text.h"

/* This many of the latest keys are remembered. */
enum { SEEN_KEYS_KEPT = 32768 };

/* Starts zeroed: a ring in order of arrival, and chains through it by hash, newest first. */
struct seen_keys {
    uint64_t count, ring[SEEN_KEYS_KEPT];
    uint16_t heads[SEEN_KEYS_KEPT / 4],
        links[SEEN_KEYS_KEPT]; /* A place in the ring plus 1; 0 ends a chain. */
};

/* A key counts only within its `scope`, such as a route. Never 0. Spools store it, so it must not change. */
uint64_t seen_keys_hash(const char *scope, const char *key);

bool seen_keys_has(const struct seen_keys *keys, uint64_t hash);
void seen_keys_add(struct seen_keys *keys, uint64_t hash);

/* Appends the latest `most` keys, oldest first, and adds such a list. */
void seen_keys_save(const struct seen_keys *keys, size_t most, struct text *out);
void seen_keys_load(struct seen_keys *keys, const char *saved, size_t length);
