/* The bytes of a spool's segment. Numbers are little-endian, and checksums are XXH3, seeded by the stream's
 * name, so that neither a payload nor another file's stale block can pass for an entry.
 *
 *   segment   "LKSPOOL\n", u32 version, entries
 *   entry     "\xfeLSE", u32 checksum of the next 32 bytes, u32 kind, u32 payload's length,
 *             u64 position before its first item, u64 key, u64 payload's checksum, payload
 *   payload   of SPOOL_KEYS: u64 keys. Of SPOOL_ITEMS: items, each of which takes one position in the stream
 *   item      'p', name, NUL, i64 step, i64 microseconds since 1970, f64 value; or 'r', a line of
 * store/records.h
 */
#pragma once

#include "base/text.h"

#define SPOOL_MARKER "\xfeLSE"
enum {
    SPOOL_VERSION = 1,
    SPOOL_HEADER_BYTES = 12,
    SPOOL_HEAD_BYTES = 40,
    SPOOL_PAYLOAD_LIMIT_BYTES = 32 << 20
};

void spool_add_header(struct text *out);
/* The version in SPOOL_HEADER_BYTES, or 0 if they are no header. */
uint32_t spool_read_header(const char *bytes);

enum spool_kind { SPOOL_ITEMS = 1, SPOOL_KEYS };

struct spool_entry {
    uint32_t kind;
    int64_t after;
    uint64_t key; /* 0 for none. */
    const char *payload;
    size_t length;
};

uint64_t spool_seed(const char *stream);
void spool_add_entry(struct text *out, uint64_t seed, const struct spool_entry *entry);
/* False unless SPOOL_HEAD_BYTES are an intact head. The payload is taken to follow them. */
bool spool_read_head(const char *head, uint64_t seed, struct spool_entry *entry);
bool spool_payload_is_intact(const struct spool_entry *entry, uint64_t seed);

struct spool_item {
    const char *name; /* Of a point; NULL for a record. */
    int64_t step, time_us;
    double value;
    const char *line; /* Of a record, with its line break. */
    size_t line_length;
};

void spool_add_point(struct text *out, const char *name, int64_t step, int64_t time_us, double value);
/* Returns the number of lines. */
size_t spool_add_records(struct text *out, const char *lines, size_t length);
/* Returns the bytes that the item takes, or 0 if there is no whole one. Its strings point into `bytes`. */
size_t spool_read_item(const char *bytes, size_t length, struct spool_item *item);
