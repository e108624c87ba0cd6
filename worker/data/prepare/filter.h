/* data.filter: one condition as in SQL, with three truth values. docs/preparation.md has the grammar. */
#pragma once

#include "worker/data/prepare/encoder.h"

enum { FILTER_MOST_DEPTH = 32, FILTER_MOST_BYTES = 65536 };

/* The orders of two values for which a comparison holds. */
enum { ORDER_LESS = 1, ORDER_EQUAL = 2, ORDER_GREATER = 4 };

struct operand {
    enum { OPERAND_COLUMN, OPERAND_NUMBER, OPERAND_BOOLEAN, OPERAND_TEXT } kind;
    char *text; /* The name, or the literal without its quotes. */
    double number;
    size_t field, pick; /* Of a column, once bound. */
};

struct filter_step {
    enum { STEP_COMPARE, STEP_IS_NULL, STEP_TRUE, STEP_NOT, STEP_AND, STEP_OR } kind;
    struct operand left, right; /* The left one is a column. */
    int orders;
    enum { BY_NUMBER, BY_INTEGER, BY_TEXT } by; /* Once bound. */
    int64_t integer;
};

/* Steps in postfix order. Starts as { 0 }, which keeps every row. */
struct filter {
    struct filter_step *steps;
    size_t count;
};

/* An error names the character. Free it after a failure too. */
LS_MUST_USE ls_status filter_parse(struct filter *filter, const char *text, struct ls_error *err);
void filter_free(struct filter *filter);

struct picks {
    struct table_pick *items;
    size_t count;
};

/* The place of `pick`, which is added if it is new. */
size_t picks_add(struct picks *picks, struct table_pick pick);

/* Finds the columns, checks their types, and adds them to `picks`. It may be bound again. */
LS_MUST_USE ls_status filter_bind(struct filter *filter, const struct table_schema *schema,
                                  struct picks *picks, struct ls_error *err);
/* False if the part's bounds rule out every row. */
bool filter_may_match(const struct filter *filter, const struct table *table, size_t part);
/* Sets kept[i] to whether the condition is true of the selection's `i`th row. */
LS_MUST_USE ls_status filter_apply(const struct filter *filter, const struct selection *selection, bool *kept,
                                   struct ls_error *err);
