/* Command-line options: `--name value`, `--name=value` and `-n value`, before or after the operands. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/error.h"

enum { OPTION_LIST_SIZE = 64 };

struct option_list {
    const char *items[OPTION_LIST_SIZE];
    size_t count;
};

/* Set one of flag, text, integer and list. A table ends with { 0 }. Targets keep their value when absent. */
struct option_spec {
    const char *name; /* Without the dashes. */
    char letter;
    bool *flag;
    const char **text;
    int64_t *integer, low, high;
    struct option_list *list; /* May be repeated. */
};

/* Reads argv[1] onward. Everything that is no option, and all after `--`, goes to `operands`; with NULL
 * there, none is allowed. Strings point into argv. */
LS_MUST_USE ls_status options_parse(int argc, char **argv, const struct option_spec *table,
                                    struct option_list *operands, struct ls_error *err);

/* Whether -h or --help stands before any `--`. */
bool options_want_help(int argc, char **argv);
