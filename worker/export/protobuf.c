#include "worker/export/protobuf.h"

#include <string.h>

enum { WIRE_VARINT = 0, WIRE_LENGTH = 2 };

static void put_varint(struct text *out, uint64_t value)
{
    uint8_t bytes[10];
    size_t count = 0;
    for (; value >= 0x80; value >>= 7)
        bytes[count++] = (uint8_t)(value | 0x80);
    bytes[count++] = (uint8_t)value;
    text_append(out, bytes, count);
}

void protobuf_integer(struct text *out, unsigned field, int64_t value)
{
    put_varint(out, field << 3 | WIRE_VARINT);
    put_varint(out, (uint64_t)value);
}

void protobuf_bytes(struct text *out, unsigned field, const void *bytes, size_t length)
{
    put_varint(out, field << 3 | WIRE_LENGTH);
    put_varint(out, length);
    if (length > 0)
        text_append(out, bytes, length);
}

void protobuf_string(struct text *out, unsigned field, const char *string)
{
    protobuf_bytes(out, field, string, strlen(string));
}

void protobuf_message(struct text *out, unsigned field, struct text *message)
{
    protobuf_bytes(out, field, message->data, message->length);
    text_free(message);
}
