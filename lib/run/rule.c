#include "run/rule.h"

#include <ctype.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

struct value {
    enum { MISSING, NUMBER, STRING, OTHER } kind; /* Booleans are the numbers 0 and 1. */
    double number;
    const char *string;
    size_t length;
};

struct parser {
    const char *at;
    const cJSON *self;
    bool broken;
};

static struct value truth(bool holds)
{
    return (struct value){ .kind = NUMBER, .number = holds };
}

static bool is_true(struct value value)
{
    return value.kind == NUMBER && value.number != 0;
}

static bool take(struct parser *p, const char *token)
{
    while (isspace((unsigned char)*p->at))
        p->at++;
    if (!text_starts_with(p->at, token))
        return false;
    p->at += strlen(token);
    return true;
}

static void expect(struct parser *p, const char *token)
{
    p->broken |= !take(p, token);
}

static struct value from_json(const cJSON *node)
{
    if (!node)
        return (struct value){ .kind = MISSING };
    if (cJSON_IsBool(node))
        return truth(cJSON_IsTrue(node));
    if (cJSON_IsNumber(node))
        return (struct value){ .kind = NUMBER, .number = node->valuedouble };
    if (cJSON_IsString(node))
        return (
            struct value){ .kind = STRING, .string = node->valuestring, .length = strlen(node->valuestring) };
    return (struct value){ .kind = OTHER, .length = (size_t)cJSON_GetArraySize(node) };
}

static bool equal(struct value a, struct value b)
{
    if (a.kind == STRING && b.kind == STRING)
        return a.length == b.length && memcmp(a.string, b.string, a.length) == 0;
    return a.kind == NUMBER && b.kind == NUMBER && a.number == b.number;
}

static struct value parse_or(struct parser *p);

static struct value parse_affix_test(struct parser *p, struct value whole, bool at_end)
{
    struct value part = parse_or(p);
    expect(p, ")");
    if (whole.kind != STRING || part.kind != STRING || part.length > whole.length)
        return truth(false);
    return truth(memcmp(whole.string + (at_end ? whole.length - part.length : 0), part.string, part.length) ==
                 0);
}

static struct value parse_contains(struct parser *p, struct value whole)
{
    struct value part = parse_or(p);
    expect(p, ")");
    return truth(whole.kind == STRING && part.kind == STRING &&
                 memmem(whole.string, whole.length, part.string, part.length));
}

static struct value parse_path(struct parser *p)
{
    const cJSON *node = p->self;
    while (take(p, ".")) {
        if (take(p, "startsWith("))
            return parse_affix_test(p, from_json(node), false);
        if (take(p, "endsWith("))
            return parse_affix_test(p, from_json(node), true);
        if (take(p, "contains("))
            return parse_contains(p, from_json(node));
        char name[64] = "";
        for (size_t i = 0; i + 1 < sizeof name && isalnum((unsigned char)*p->at); i++)
            name[i] = *p->at++;
        node = json_member(node, name);
    }
    return from_json(node);
}

static struct value parse_literal(struct parser *p)
{
    if (take(p, "true"))
        return truth(true);
    if (take(p, "false"))
        return truth(false);
    if (take(p, "'")) {
        struct value text = { .kind = STRING, .string = p->at, .length = strcspn(p->at, "'") };
        p->at += text.length;
        expect(p, "'");
        return text;
    }
    char *end;
    struct value number = { .kind = NUMBER, .number = strtod(p->at, &end) };
    p->broken |= end == p->at;
    p->at = end;
    return number;
}

static struct value parse_operand(struct parser *p)
{
    if (take(p, "!"))
        return truth(!is_true(parse_operand(p)));
    if (take(p, "self"))
        return parse_path(p);
    bool presence = take(p, "has("), size = !presence && take(p, "size(");
    if (!presence && !size && !take(p, "(") && !take(p, "double("))
        return parse_literal(p);
    struct value inner = parse_or(p);
    expect(p, ")");
    if (size)
        return (struct value){ .kind = NUMBER, .number = (double)inner.length };
    return presence ? truth(inner.kind != MISSING) : inner;
}

static struct value parse_comparison(struct parser *p)
{
    struct value left = parse_operand(p);
    while (take(p, "*"))
        left.number *= parse_operand(p).number;
    if (take(p, "%"))
        left.number = fmod(left.number, parse_operand(p).number);
    if (take(p, "=="))
        return truth(equal(left, parse_operand(p)));
    if (take(p, "!="))
        return truth(!equal(left, parse_operand(p)));
    if (take(p, "<="))
        return truth(left.number <= parse_operand(p).number);
    if (take(p, ">="))
        return truth(left.number >= parse_operand(p).number);
    if (take(p, "<"))
        return truth(left.number < parse_operand(p).number);
    if (take(p, ">"))
        return truth(left.number > parse_operand(p).number);
    if (!take(p, "in ["))
        return left;
    bool found = false;
    do
        found |= equal(left, parse_operand(p));
    while (take(p, ","));
    expect(p, "]");
    return truth(found);
}

static struct value parse_and(struct parser *p)
{
    struct value left = parse_comparison(p);
    while (take(p, "&&"))
        left = truth(is_true(parse_comparison(p)) && is_true(left));
    return left;
}

static struct value parse_or(struct parser *p)
{
    struct value left = parse_and(p);
    while (take(p, "||"))
        left = truth(is_true(parse_and(p)) || is_true(left));
    return left;
}

ls_status rule_evaluate(const char *rule, const cJSON *self, bool *holds, struct ls_error *err)
{
    struct parser p = { .at = rule, .self = self };
    *holds = is_true(parse_or(&p));
    if (p.broken || *p.at)
        return ls_fail(err, LS_INVALID, "cannot evaluate the rule `%s` at `%s`", rule, p.at);
    return LS_OK;
}

bool rule_is_about_change(const char *rule)
{
    return strstr(rule, "oldSelf") != NULL;
}
