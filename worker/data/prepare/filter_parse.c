#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "worker/data/number.h"
#include "worker/data/prepare/cells.h"
#include "worker/data/prepare/dictionary.h"
#include "worker/data/prepare/filter.h"

/* Each function returns false once it has set the error. */
struct parser {
    const char *text, *at;
    struct filter *filter;
    size_t room;
    int depth;
    struct ls_error *err;
};

static bool is_name_byte(char c)
{
    return isalnum((unsigned char)c) || c == '_' || (c & 0x80);
}

static void skip_spaces(struct parser *p)
{
    while (isspace((unsigned char)*p->at))
        p->at++;
}

static size_t character_number(const struct parser *p)
{
    size_t number = 1;
    for (const char *at = p->text; at < p->at; at++)
        number += (*at & 0xc0) != 0x80;
    return number;
}

static bool expected(struct parser *p, const char *what)
{
    char shown[EXCERPT_SIZE];
    skip_spaces(p);
    if (*p->at)
        ls_error_set(p->err, "character %zu: expected %s, not \"%s\"", character_number(p), what,
                     excerpt(shown, p->at, strlen(p->at)));
    else
        ls_error_set(p->err, "character %zu: expected %s, but the filter ends", character_number(p), what);
    return false;
}

/* Takes a sign, or a whole word in any case. */
static bool take(struct parser *p, const char *token)
{
    size_t length = strlen(token);
    skip_spaces(p);
    if (strncasecmp(p->at, token, length) != 0 || (is_name_byte(*token) && is_name_byte(p->at[length])))
        return false;
    p->at += length;
    return true;
}

/* Copies the operands' text. */
static bool emit(struct parser *p, struct filter_step step)
{
    struct filter *filter = p->filter;
    if (filter->count == p->room) {
        p->room = 2 * p->room + 8;
        filter->steps = memory_resize(filter->steps, p->room, sizeof step);
    }
    step.left.text = step.left.text ? memory_string(step.left.text) : NULL;
    step.right.text = step.right.text ? memory_string(step.right.text) : NULL;
    filter->steps[filter->count++] = step;
    return true;
}

static bool join(struct parser *p, int kind)
{
    return emit(p, (struct filter_step){ .kind = kind });
}

/* A doubled quote stands for one. */
static bool read_quoted(struct parser *p, struct operand *out)
{
    char quote = *p->at;
    struct text content = { 0 };
    const char *at = p->at + 1;
    for (; *at && (*at != quote || at[1] == quote); at += 1 + (*at == quote))
        text_append(&content, at, 1);
    *out = (struct operand){ .kind = quote == '\'' ? OPERAND_TEXT : OPERAND_COLUMN,
                             .text = text_release(&content) };
    if (!*at) {
        ls_error_set(p->err, "character %zu: the quote is never closed", character_number(p));
        return false;
    }
    p->at = at + 1;
    return true;
}

static bool read_number(struct parser *p, struct operand *out)
{
    size_t length = 1;
    while (
        is_name_byte(p->at[length]) || p->at[length] == '.' ||
        ((p->at[length] == '-' || p->at[length] == '+') && tolower((unsigned char)p->at[length - 1]) == 'e'))
        length++;
    *out = (struct operand){ .kind = OPERAND_NUMBER, .text = text_format("%.*s", (int)length, p->at) };
    if (!spelling_to_number(string_of(out->text), &out->number))
        return expected(p, "a number");
    p->at += length;
    return true;
}

/* The caller frees out->text, also after a failure. */
static bool read_operand(struct parser *p, struct operand *out)
{
    static const char *const reserved[] = { "and", "or", "not", "in", "is", "between", "null" };
    skip_spaces(p);
    const char *start = p->at;
    if (*start && strchr("'\"`", *start))
        return read_quoted(p, out);
    if (*start && strchr("0123456789+-.", *start))
        return read_number(p, out);
    bool truth = take(p, "true");
    if (truth || take(p, "false")) {
        *out = (struct operand){ .kind = OPERAND_BOOLEAN,
                                 .text = memory_string(truth ? "true" : "false"),
                                 .number = truth };
        return true;
    }
    for (size_t i = 0; i < LS_COUNT(reserved); i++)
        if (take(p, reserved[i])) {
            p->at = start;
            return expected(p, text_equal(reserved[i], "null") ? "a value (for gaps, write `is null`)"
                                                               : "a column or a value");
        }
    while (is_name_byte(*p->at) || (p->at > start && *p->at == '.'))
        p->at++;
    *out =
        (struct operand){ .kind = OPERAND_COLUMN, .text = text_format("%.*s", (int)(p->at - start), start) };
    return p->at > start || expected(p, "a column or a value");
}

/* `step` has its left operand. */
static bool read_comparand(struct parser *p, struct filter_step step, int orders)
{
    skip_spaces(p);
    const char *start = p->at;
    bool good = read_operand(p, &step.right);
    char *owned = step.right.text;
    step.orders = orders;
    if (good && step.left.kind != OPERAND_COLUMN) {
        struct operand literal = step.left;
        step.left = step.right;
        step.right = literal;
        step.orders = (orders & ORDER_EQUAL) | (orders & ORDER_LESS ? ORDER_GREATER : 0) |
                      (orders & ORDER_GREATER ? ORDER_LESS : 0);
    }
    if (good && step.left.kind != OPERAND_COLUMN) {
        p->at = start;
        good = expected(p, "a column on one side (a name takes double quotes)");
    }
    good = good && emit(p, step);
    free(owned);
    return good;
}

static bool read_list(struct parser *p, struct filter_step step)
{
    bool good = (take(p, "(") || expected(p, "( after in")) && read_comparand(p, step, ORDER_EQUAL);
    while (good && take(p, ","))
        good = read_comparand(p, step, ORDER_EQUAL) && join(p, STEP_OR);
    return good && (take(p, ")") || expected(p, "a comma or )"));
}

static bool read_range(struct parser *p, struct filter_step step)
{
    return read_comparand(p, step, ORDER_GREATER | ORDER_EQUAL) && (take(p, "and") || expected(p, "and")) &&
           read_comparand(p, step, ORDER_LESS | ORDER_EQUAL) && join(p, STEP_AND);
}

/* What follows a first operand. */
static bool read_test(struct parser *p, struct filter_step step)
{
    static const struct {
        const char *sign;
        int orders;
    } signs[] = {
        { "<=", ORDER_LESS | ORDER_EQUAL },
        { ">=", ORDER_GREATER | ORDER_EQUAL },
        { "<>", ORDER_LESS | ORDER_GREATER },
        { "!=", ORDER_LESS | ORDER_GREATER },
        { "==", ORDER_EQUAL },
        { "=", ORDER_EQUAL },
        { "<", ORDER_LESS },
        { ">", ORDER_GREATER },
    };
    for (size_t i = 0; i < LS_COUNT(signs); i++)
        if (take(p, signs[i].sign))
            return read_comparand(p, step, signs[i].orders);
    if (step.left.kind == OPERAND_BOOLEAN)
        return join(p, STEP_TRUE) && (step.left.number != 0 || join(p, STEP_NOT));
    if (step.left.kind != OPERAND_COLUMN)
        return expected(p, "a comparison");
    bool is = take(p, "is"), negated = take(p, "not"), good;
    if (is) {
        step.kind = STEP_IS_NULL;
        good = (take(p, "null") || expected(p, "null")) && emit(p, step);
    } else if (take(p, "in")) {
        good = read_list(p, step);
    } else if (take(p, "between")) {
        good = read_range(p, step);
    } else {
        step.right = (struct operand){ .kind = OPERAND_BOOLEAN, .text = "true", .number = 1 };
        step.orders = ORDER_EQUAL;
        good = negated ? expected(p, "in or between") : emit(p, step);
    }
    return good && (!negated || join(p, STEP_NOT));
}

static bool read_disjunction(struct parser *p);

/* NOLINTBEGIN(misc-no-recursion): FILTER_MOST_DEPTH bounds it. */
static bool read_group(struct parser *p)
{
    if (++p->depth > FILTER_MOST_DEPTH) {
        ls_error_set(p->err, "character %zu: parentheses may nest %d deep", character_number(p),
                     FILTER_MOST_DEPTH);
        return false;
    }
    bool good = read_disjunction(p) && (take(p, ")") || expected(p, "and, or, or )"));
    p->depth--;
    return good;
}

static bool read_negation(struct parser *p)
{
    bool negated = false, good;
    while (take(p, "not"))
        negated = !negated;
    if (take(p, "(")) {
        good = read_group(p);
    } else {
        struct filter_step step = { .kind = STEP_COMPARE };
        good = read_operand(p, &step.left) && read_test(p, step);
        free(step.left.text);
    }
    return good && (!negated || join(p, STEP_NOT));
}

static bool read_conjunction(struct parser *p)
{
    bool good = read_negation(p);
    while (good && take(p, "and"))
        good = read_negation(p) && join(p, STEP_AND);
    return good;
}

static bool read_disjunction(struct parser *p)
{
    bool good = read_conjunction(p);
    while (good && take(p, "or"))
        good = read_conjunction(p) && join(p, STEP_OR);
    return good;
}
/* NOLINTEND(misc-no-recursion) */

ls_status filter_parse(struct filter *filter, const char *text, struct ls_error *err)
{
    struct parser p = { .text = text, .at = text, .filter = filter, .err = err };
    if (strlen(text) > FILTER_MOST_BYTES)
        return ls_fail(err, LS_INVALID, "is longer than the limit of %d bytes", FILTER_MOST_BYTES);
    bool good = read_disjunction(&p);
    skip_spaces(&p);
    if (good && *p.at)
        good = expected(
            &p, "a comparison, and, or, or the end (a name with spaces or signs takes double quotes)");
    return good ? LS_OK : LS_INVALID;
}

void filter_free(struct filter *filter)
{
    for (size_t i = 0; i < filter->count; i++) {
        free(filter->steps[i].left.text);
        free(filter->steps[i].right.text);
    }
    free(filter->steps);
    *filter = (struct filter){ 0 };
}
