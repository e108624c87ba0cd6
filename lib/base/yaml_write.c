#include "base/yaml.h"

#include <ctype.h>
#include <string.h>

static bool can_go_unquoted(const char *string)
{
    if (!isalpha((unsigned char)*string) && *string != '/')
        return false;
    for (const char *at = string; *at; at++)
        if (!isalnum((unsigned char)*at) && !strchr("/._-@", *at))
            return false;
    cJSON *meaning = yaml_plain_scalar(string);
    bool stays_text = cJSON_IsString(meaning);
    cJSON_Delete(meaning);
    return stays_text;
}

static void write_string(struct text *out, const char *string)
{
    if (can_go_unquoted(string))
        text_add(out, string);
    else
        json_write_string(out, string);
}

static void write_scalar(struct text *out, const cJSON *value)
{
    char number[TEXT_NUMBER_SIZE];
    if (cJSON_IsString(value)) {
        write_string(out, value->valuestring);
    } else if (cJSON_IsNumber(value)) {
        /* Strict YAML 1.1 readers take 1e-08, with no dot, for text. */
        const char *exponent = strchr(text_from_number(number, value->valuedouble), 'e');
        if (exponent && !strchr(number, '.'))
            text_printf(out, "%.*s.0%s", (int)(exponent - number), number, exponent);
        else
            text_add(out, number);
    } else {
        json_write(out, value);
    }
}

/* The first line continues whatever `out` ends with. */
static void write_block(struct text *out, const cJSON *value, int indent)
{
    if (!value->child) {
        write_scalar(out, value);
        text_add(out, "\n");
    }
    for (const cJSON *child = value->child; child; child = child->next) {
        if (child != value->child)
            text_printf(out, "%*s", indent, "");
        if (cJSON_IsArray(value)) {
            text_add(out, "- ");
        } else {
            write_string(out, child->string);
            text_printf(out, child->child ? ":\n%*s" : ":%*s", child->child ? indent + 2 : 1, "");
        }
        write_block(out, child, indent + 2);
    }
}

void yaml_write(struct text *out, const cJSON *value)
{
    write_block(out, value, 0);
}
