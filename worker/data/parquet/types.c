#include "worker/data/parquet/types.h"

#include "base/memory.h"
#include "base/text.h"
#include "worker/data/parquet/convert.h"

/* By the format's ConvertedType. */
static const struct annotation converted_types[] = {
    { .logical = LOGICAL_STRING },
    { .logical = LOGICAL_MAP },
    { .logical = LOGICAL_MAP },
    { .logical = LOGICAL_LIST },
    { .logical = LOGICAL_ENUM },
    { .logical = LOGICAL_DECIMAL },
    { .logical = LOGICAL_DATE },
    { .logical = LOGICAL_TIME, .scale = 3 },
    { .logical = LOGICAL_TIME, .scale = 6 },
    { .logical = LOGICAL_TIMESTAMP, .scale = 3 },
    { .logical = LOGICAL_TIMESTAMP, .scale = 6 },
    { .logical = LOGICAL_INTEGER, .bits = 8, .is_unsigned = true },
    { .logical = LOGICAL_INTEGER, .bits = 16, .is_unsigned = true },
    { .logical = LOGICAL_INTEGER, .bits = 32, .is_unsigned = true },
    { .logical = LOGICAL_INTEGER, .bits = 64, .is_unsigned = true },
    { .logical = LOGICAL_INTEGER, .bits = 8 },
    { .logical = LOGICAL_INTEGER, .bits = 16 },
    { .logical = LOGICAL_INTEGER, .bits = 32 },
    { .logical = LOGICAL_INTEGER, .bits = 64 },
    { .logical = LOGICAL_JSON },
    { .logical = LOGICAL_BSON },
    { .logical = LOGICAL_INTERVAL },
};

static void read_parameter(struct thrift *in, const struct thrift_field *field, struct annotation *out)
{
    bool timed = out->logical == LOGICAL_TIME || out->logical == LOGICAL_TIMESTAMP;
    if (out->logical == LOGICAL_DECIMAL && field->id == 1) {
        out->scale = thrift_int32(in, field);
    } else if (out->logical == LOGICAL_DECIMAL && field->id == 2) {
        out->precision = thrift_int32(in, field);
    } else if (out->logical == LOGICAL_INTEGER && field->id == 1) {
        out->bits = thrift_int32(in, field);
    } else if (out->logical == LOGICAL_INTEGER && field->id == 2) {
        out->is_unsigned = !thrift_boolean(in, field);
    } else if (timed && field->id == 1) {
        out->is_local = !thrift_boolean(in, field);
    } else if (timed && field->id == 2) {
        thrift_enter(in, field);
        out->scale = 3 * thrift_choice(in); /* Milli, micro, nano. */
    } else {
        thrift_skip(in, field);
    }
}

static void read_logical_type(struct thrift *in, const struct thrift_field *outer, struct annotation *out)
{
    thrift_enter(in, outer);
    for (struct thrift_field member = { 0 }; thrift_next(in, &member);) {
        *out = (struct annotation){ .logical = LS_MIN(member.id, LOGICAL_OTHER) };
        thrift_enter(in, &member);
        for (struct thrift_field field = { 0 }; thrift_next(in, &field);)
            read_parameter(in, &field, out);
    }
}

void parquet_node_read(struct thrift *in, struct node *out)
{
    int converted = -1, scale = 0, precision = 0;
    *out = (struct node){ .name = { "", 0 }, .physical = -1 };
    int *const numbers[] = {
        [1] = &out->physical, [2] = &out->length, [3] = &out->repetition, [5] = &out->children,
        [6] = &converted,     [7] = &scale,       [8] = &precision
    };
    for (struct thrift_field field = { 0 }; thrift_next(in, &field);) {
        if ((size_t)field.id < LS_COUNT(numbers) && numbers[field.id])
            *numbers[field.id] = thrift_int32(in, &field);
        else if (field.id == 4)
            out->name = thrift_binary(in, &field);
        else if (field.id == 10)
            read_logical_type(in, &field, &out->annotation);
        else
            thrift_skip(in, &field);
    }
    if (out->children > 0)
        out->physical = -1;
    bool understood = out->annotation.logical != LOGICAL_NONE && out->annotation.logical != LOGICAL_OTHER;
    if (understood || converted < 0 || (size_t)converted >= LS_COUNT(converted_types))
        return;
    out->annotation = converted_types[converted];
    if (out->annotation.logical == LOGICAL_DECIMAL) {
        out->annotation.scale = scale;
        out->annotation.precision = precision;
    }
}

/* What a physical type is without an annotation. */
static const struct {
    const char *name;
    size_t width;
    enum conversion conversion;
    enum element element;
    enum meaning meaning;
} physical_types[] = {
    [PHYSICAL_BOOLEAN] = { "boolean", 1, CONVERT_NOTHING, ELEMENT_BYTE, MEANING_BOOLEAN },
    [PHYSICAL_INT32] = { "int32", 4, CONVERT_INT32, ELEMENT_INTEGER, MEANING_NUMBER },
    [PHYSICAL_INT64] = { "int64", 8, CONVERT_NOTHING, ELEMENT_INTEGER, MEANING_NUMBER },
    [PHYSICAL_INT96] = { "int96", 12, CONVERT_INT96, ELEMENT_INTEGER, MEANING_TIMESTAMP },
    [PHYSICAL_FLOAT] = { "float", 4, CONVERT_NOTHING, ELEMENT_FLOAT, MEANING_NUMBER },
    [PHYSICAL_DOUBLE] = { "double", 8, CONVERT_NOTHING, ELEMENT_DOUBLE, MEANING_NUMBER },
    [PHYSICAL_BYTES] = { "binary", 0, CONVERT_NOTHING, ELEMENT_STRING, MEANING_BINARY },
    [PHYSICAL_FIXED] = { "fixed_len_byte_array", 0, CONVERT_FIXED, ELEMENT_STRING, MEANING_BINARY },
};

/* Each of these returns the type's name, or NULL if the annotation does not fit the physical type. Such an
 * annotation is ignored, like one that we do not know. */

static char *annotate_decimal(const struct annotation *note, struct field *field, struct leaf *leaf)
{
    if (field->element != ELEMENT_STRING && leaf->physical != PHYSICAL_INT32 &&
        leaf->physical != PHYSICAL_INT64)
        return NULL;
    field->element = ELEMENT_STRING;
    field->meaning = MEANING_DECIMAL;
    leaf->conversion = CONVERT_DECIMAL;
    leaf->decimal_scale = note->scale;
    if (note->scale < 0 || note->scale > DECIMAL_MOST_DIGITS)
        field->refusal =
            text_format("its decimal scale is %d, and must be 0 to %d", note->scale, DECIMAL_MOST_DIGITS);
    return text_format("decimal(%d, %d)", note->precision, note->scale);
}

static char *annotate_integer(const struct annotation *note, struct field *field, struct leaf *leaf)
{
    static const char *const units[] = { "ms", "us", "ns" };
    if (note->logical == LOGICAL_DATE) {
        field->meaning = MEANING_DATE;
        return memory_string("date");
    }
    if ((note->logical == LOGICAL_TIME || note->logical == LOGICAL_TIMESTAMP) && note->scale >= 3 &&
        note->scale <= 9) {
        field->meaning = note->logical == LOGICAL_TIME ? MEANING_TIME : MEANING_TIMESTAMP;
        field->scale = note->scale;
        field->utc = !note->is_local;
        return text_format("time%s[%s%s]", note->logical == LOGICAL_TIME ? "" : "stamp",
                           units[note->scale / 3 - 1], field->utc ? ", UTC" : "");
    }
    if (note->logical != LOGICAL_INTEGER)
        return NULL;
    leaf->is_unsigned = note->is_unsigned;
    if (note->is_unsigned && leaf->physical == PHYSICAL_INT64) {
        field->element = ELEMENT_UNSIGNED;
    } else if (note->is_unsigned && note->bits == 8) {
        field->element = ELEMENT_BYTE;
        leaf->conversion = CONVERT_UINT8;
    } else if (note->is_unsigned) {
        leaf->conversion = CONVERT_UINT32;
    }
    return text_format("%sint%d", note->is_unsigned ? "u" : "", note->bits);
}

static char *annotate_bytes(enum logical logical, struct field *field, struct leaf *leaf)
{
    if (logical == LOGICAL_FLOAT16 && leaf->width == 2) {
        field->element = ELEMENT_FLOAT;
        field->meaning = MEANING_NUMBER;
        leaf->conversion = CONVERT_FLOAT16;
        return memory_string("float16");
    }
    if (logical == LOGICAL_UUID && leaf->width == 16) {
        field->meaning = MEANING_TEXT;
        leaf->conversion = CONVERT_UUID;
        return memory_string("uuid");
    }
    if (logical != LOGICAL_STRING && logical != LOGICAL_ENUM && logical != LOGICAL_JSON)
        return NULL;
    field->meaning = MEANING_TEXT;
    return memory_string(logical == LOGICAL_STRING ? "string" : logical == LOGICAL_ENUM ? "enum" : "json");
}

static char *annotate(const struct annotation *note, struct field *field, struct leaf *leaf)
{
    if (note->logical == LOGICAL_NULL)
        return memory_string("null");
    if (note->logical == LOGICAL_DECIMAL)
        return annotate_decimal(note, field, leaf);
    if (leaf->physical == PHYSICAL_INT32 || leaf->physical == PHYSICAL_INT64)
        return annotate_integer(note, field, leaf);
    return field->element == ELEMENT_STRING ? annotate_bytes(note->logical, field, leaf) : NULL;
}

void parquet_node_describe(const struct node *node, struct field *field, struct leaf *leaf)
{
    static const size_t element_sizes[] = {
        [ELEMENT_BYTE] = 1,  [ELEMENT_INTEGER] = 8, [ELEMENT_UNSIGNED] = 8,
        [ELEMENT_FLOAT] = 4, [ELEMENT_DOUBLE] = 8,  [ELEMENT_STRING] = sizeof(struct string),
    };
    if (node->physical > PHYSICAL_FIXED || (node->physical == PHYSICAL_FIXED && node->length < 1)) {
        field->stored = memory_string("unknown");
        field->refusal =
            text_format("physical type %d of length %d is not supported", node->physical, node->length);
        return;
    }
    leaf->physical = node->physical;
    leaf->width =
        node->physical == PHYSICAL_FIXED ? (size_t)node->length : physical_types[node->physical].width;
    leaf->conversion = physical_types[node->physical].conversion;
    field->element = physical_types[node->physical].element;
    field->meaning = physical_types[node->physical].meaning;
    field->scale = node->physical == PHYSICAL_INT96 ? 6 : 0;
    field->stored = annotate(&node->annotation, field, leaf);
    leaf->ordered =
        field->stored || (node->annotation.logical == LOGICAL_NONE && node->physical != PHYSICAL_INT96);
    if (!field->stored)
        field->stored = memory_string(physical_types[node->physical].name);
    leaf->element_size =
        node->physical == PHYSICAL_INT96 ? sizeof(struct instant) : element_sizes[field->element];
}
