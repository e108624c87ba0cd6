#include "worker/data/parquet/thrift.h"

enum { STOP, YES, NO, BYTE, INT16, INT32, INT64, DOUBLE, BINARY, LIST, SET, MAP, STRUCT, UUID };
enum { MOST_DEPTH = 32 };

static void fail(struct thrift *in)
{
    in->failed = true;
    in->at = in->end;
}

static bool has(struct thrift *in, uint64_t length)
{
    if (length <= (size_t)(in->end - in->at))
        return true;
    in->ran_out |= !in->failed;
    fail(in);
    return false;
}

static uint8_t take_byte(struct thrift *in)
{
    return has(in, 1) ? *in->at++ : 0;
}

static void pass(struct thrift *in, uint64_t length)
{
    if (has(in, length))
        in->at += length;
}

static bool expect(struct thrift *in, bool right_type)
{
    if (!right_type)
        fail(in);
    return right_type;
}

uint64_t thrift_varint(struct thrift *in)
{
    uint64_t value = 0;
    for (int shift = 0; shift < 64; shift += 7) {
        uint8_t byte = take_byte(in);
        value |= (uint64_t)(byte & 127) << shift;
        if (byte < 128)
            return value;
    }
    fail(in);
    return 0;
}

int64_t thrift_zigzag(struct thrift *in)
{
    uint64_t value = thrift_varint(in);
    return (int64_t)((value >> 1) ^ -(value & 1));
}

bool thrift_next(struct thrift *in, struct thrift_field *field)
{
    uint8_t byte = take_byte(in);
    field->type = byte & 15;
    if (field->type == STOP)
        return false;
    field->id = (uint16_t)(byte >> 4 ? field->id + (byte >> 4) : thrift_zigzag(in));
    return !in->failed;
}

static size_t list_header(struct thrift *in, int *type)
{
    uint8_t byte = take_byte(in);
    uint64_t count = byte >> 4 == 15 ? thrift_varint(in) : byte >> 4;
    *type = byte & 15;
    return has(in, count) ? count : 0;
}

static void skip_value(struct thrift *in, int type, int depth);

/* A field's boolean lies in its header, but an item's takes a byte. */
static void skip_item(struct thrift *in, int type, int depth)
{
    skip_value(in, type == YES || type == NO ? BYTE : type, depth);
}

static void skip_container(struct thrift *in, int type, int depth)
{
    if (type == STRUCT) {
        for (struct thrift_field field = { 0 }; thrift_next(in, &field);)
            skip_value(in, field.type, depth);
    } else if (type == MAP) {
        uint64_t count = thrift_varint(in);
        for (int types = count ? take_byte(in) : 0; count > 0 && !in->failed; count--) {
            skip_item(in, types >> 4, depth);
            skip_item(in, types & 15, depth);
        }
    } else {
        for (size_t count = list_header(in, &type); count > 0 && !in->failed; count--)
            skip_item(in, type, depth);
    }
}

static void skip_value(struct thrift *in, int type, int depth)
{
    if (type >= INT16 && type <= INT64)
        thrift_varint(in);
    else if (type == BINARY)
        pass(in, thrift_varint(in));
    else if (type >= LIST && type <= STRUCT && depth < MOST_DEPTH)
        skip_container(in, type, depth + 1);
    else if (type == BYTE || type == DOUBLE || type == UUID)
        pass(in, type == BYTE ? 1 : type == DOUBLE ? 8 : 16);
    else if (type != YES && type != NO)
        fail(in);
}

void thrift_skip(struct thrift *in, const struct thrift_field *field)
{
    skip_value(in, field->type, 0);
}

bool thrift_boolean(struct thrift *in, const struct thrift_field *field)
{
    return expect(in, field->type == YES || field->type == NO) && field->type == YES;
}

int64_t thrift_integer(struct thrift *in, const struct thrift_field *field)
{
    if (field->type == BYTE)
        return (int8_t)take_byte(in);
    return expect(in, field->type >= INT16 && field->type <= INT64) ? thrift_zigzag(in) : 0;
}

int32_t thrift_int32(struct thrift *in, const struct thrift_field *field)
{
    int64_t value = thrift_integer(in, field);
    return expect(in, value >= INT32_MIN && value <= INT32_MAX) ? (int32_t)value : 0;
}

struct string thrift_binary(struct thrift *in, const struct thrift_field *field)
{
    uint64_t length = expect(in, field->type == BINARY) ? thrift_varint(in) : 0;
    const char *data = (const char *)in->at;
    pass(in, length);
    return (struct string){ data, in->failed ? 0 : length };
}

void thrift_enter(struct thrift *in, const struct thrift_field *field)
{
    expect(in, field->type == STRUCT);
}

size_t thrift_structs(struct thrift *in, const struct thrift_field *field)
{
    int type = STOP;
    size_t count = expect(in, field->type == LIST) ? list_header(in, &type) : 0;
    return expect(in, count == 0 || type == STRUCT) ? count : 0;
}

int thrift_choice(struct thrift *in)
{
    int choice = 0;
    for (struct thrift_field field = { 0 }; thrift_next(in, &field); thrift_skip(in, &field))
        choice = field.id;
    return choice;
}
