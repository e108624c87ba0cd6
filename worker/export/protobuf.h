/* Appends fields in Protocol Buffers' wire format. */
#pragma once

#include "base/text.h"

void protobuf_integer(struct text *out, unsigned field, int64_t value);
void protobuf_bytes(struct text *out, unsigned field, const void *bytes, size_t length);
void protobuf_string(struct text *out, unsigned field, const char *string);
/* Frees `message`. */
void protobuf_message(struct text *out, unsigned field, struct text *message);
