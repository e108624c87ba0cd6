#include "agent/spool/format.h"

#include <endian.h>
#include <string.h>
#include <xxhash.h>

static const char magic[8] = "LKSPOOL\n";

struct head {
    char marker[4];
    uint32_t checksum, kind, length;
    uint64_t after, key, payload_checksum;
};
_Static_assert(sizeof(struct head) == SPOOL_HEAD_BYTES, "a head has no padding");

void spool_add_header(struct text *out)
{
    text_append(out, magic, sizeof magic);
    text_append(out, &(uint32_t){ htole32(SPOOL_VERSION) }, sizeof(uint32_t));
}

uint32_t spool_read_header(const char *bytes)
{
    uint32_t version;
    memcpy(&version, bytes + sizeof magic, sizeof version);
    return memcmp(bytes, magic, sizeof magic) == 0 ? le32toh(version) : 0;
}

uint64_t spool_seed(const char *stream)
{
    return XXH3_64bits(stream, strlen(stream));
}

static uint32_t checksum_of_head(const struct head *head, uint64_t seed)
{
    size_t start = offsetof(struct head, kind);
    return htole32((uint32_t)XXH3_64bits_withSeed((const char *)head + start, sizeof *head - start, seed));
}

void spool_add_entry(struct text *out, uint64_t seed, const struct spool_entry *entry)
{
    struct head head = {
        .marker = SPOOL_MARKER,
        .kind = htole32(entry->kind),
        .length = htole32((uint32_t)entry->length),
        .after = htole64((uint64_t)entry->after),
        .key = htole64(entry->key),
        .payload_checksum = htole64(XXH3_64bits_withSeed(entry->payload, entry->length, seed)),
    };
    head.checksum = checksum_of_head(&head, seed);
    text_append(out, &head, sizeof head);
    if (entry->length > 0)
        text_append(out, entry->payload, entry->length);
}

bool spool_read_head(const char *bytes, uint64_t seed, struct spool_entry *entry)
{
    struct head head;
    memcpy(&head, bytes, sizeof head);
    *entry = (struct spool_entry){ .kind = le32toh(head.kind),
                                   .after = (int64_t)le64toh(head.after),
                                   .key = le64toh(head.key),
                                   .payload = bytes + sizeof head,
                                   .length = le32toh(head.length) };
    return memcmp(head.marker, SPOOL_MARKER, sizeof head.marker) == 0 &&
           head.checksum == checksum_of_head(&head, seed) && entry->length <= SPOOL_PAYLOAD_LIMIT_BYTES &&
           entry->after >= 0 && entry->after < INT64_MAX / 2;
}

bool spool_payload_is_intact(const struct spool_entry *entry, uint64_t seed)
{
    struct head head;
    memcpy(&head, entry->payload - sizeof head, sizeof head);
    return le64toh(head.payload_checksum) == XXH3_64bits_withSeed(entry->payload, entry->length, seed);
}

void spool_add_point(struct text *out, const char *name, int64_t step, int64_t time_us, double value)
{
    uint64_t bits;
    memcpy(&bits, &value, sizeof bits);
    const uint64_t numbers[] = { htole64((uint64_t)step), htole64((uint64_t)time_us), htole64(bits) };
    text_append(out, "p", 1);
    text_append(out, name, strlen(name) + 1);
    text_append(out, numbers, sizeof numbers);
}

size_t spool_add_records(struct text *out, const char *lines, size_t length)
{
    size_t count = 0;
    for (size_t at = 0; at < length; count++) {
        const char *end = memchr(lines + at, '\n', length - at);
        size_t line_length = end ? (size_t)(end - lines) - at : length - at;
        text_add(out, "r");
        text_append(out, lines + at, line_length);
        text_add(out, "\n");
        at += line_length + 1;
    }
    return count;
}

size_t spool_read_item(const char *bytes, size_t length, struct spool_item *item)
{
    uint64_t numbers[3];
    const char *end = length > 0 ? memchr(bytes, *bytes == 'p' ? '\0' : '\n', length) : NULL;
    size_t taken = end ? (size_t)(end - bytes) + 1 : 0;
    if (end && *bytes == 'r') {
        *item = (struct spool_item){ .line = bytes + 1, .line_length = taken - 1 };
        return taken;
    }
    if (!end || *bytes != 'p' || length - taken < sizeof numbers)
        return 0;
    memcpy(numbers, end + 1, sizeof numbers);
    *item = (struct spool_item){ .name = bytes + 1,
                                 .step = (int64_t)le64toh(numbers[0]),
                                 .time_us = (int64_t)le64toh(numbers[1]) };
    memcpy(&item->value, &(uint64_t){ le64toh(numbers[2]) }, sizeof item->value);
    return taken + sizeof numbers;
}
