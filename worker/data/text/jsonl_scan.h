/* The members of a JSON object that takes one line, without building a tree. The line must end in LF. */
#pragma once

#include "base/error.h"
#include "worker/data/column.h"

enum token_kind { TOKEN_NULL, TOKEN_BARE, TOKEN_STRING, TOKEN_LIST, TOKEN_OBJECT };

struct token {
    enum token_kind kind; /* TOKEN_BARE is a number or a truth value, not yet checked. */
    struct string text;   /* A string's lacks its quotes; a list's or an object's has its brackets. */
    bool escaped;
};

/* Walks an object or a list. Starts as { .at = its opening bracket }. */
struct jsonl_scan {
    const char *at;
    char closer;
    bool done; /* Then `at` follows the closing bracket. */
};

/* Each sets `done` instead if there is no more. */
LS_MUST_USE ls_status jsonl_next_member(struct jsonl_scan *scan, struct token *key, struct token *value,
                                        struct ls_error *err);
LS_MUST_USE ls_status jsonl_next_element(struct jsonl_scan *scan, struct token *value, struct ls_error *err);

/* Whether the line, without its first blanks, is empty, a comment, or Markdown's fence. */
bool jsonl_is_filler(const char *at);
/* Sets *object to the line's opening brace, or to NULL if the line is filler. */
LS_MUST_USE ls_status jsonl_start_line(const char *line, const char **object, struct ls_error *err);
/* Checks what follows the object, and sets *next to the next line. */
LS_MUST_USE ls_status jsonl_end_line(const struct jsonl_scan *scan, const char **next, struct ls_error *err);

/* Undoes a string's escapes into *room, which it advances by at most the token's length plus 1. */
LS_MUST_USE ls_status jsonl_unescape(struct token *token, char **room, struct ls_error *err);
