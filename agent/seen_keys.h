/* The Idempotency-Keys of recent requests, as 64-bit hashes, in fixed memory. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* At least this many of the latest keys are remembered. */
enum { SEEN_KEYS_KEPT = 32768 };

/* Starts zeroed. When the current table is half full, the other is emptied and becomes current. */
struct seen_keys {
    uint64_t tables[2][2 * SEEN_KEYS_KEPT];
    int current, count;
};

/* A key counts only within its `scope`, such as a route. */
bool seen_keys_has(const struct seen_keys *keys, const char *scope, const char *key);
void seen_keys_add(struct seen_keys *keys, const char *scope, const char *key);
