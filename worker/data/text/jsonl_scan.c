#include "worker/data/text/jsonl_scan.h"

#include <string.h>

#include "worker/data/number.h"
#include "worker/data/text/ranges.h"

static const char *pass_blanks(const char *at)
{
    while (*at == ' ' || *at == '\t' || *at == '\r')
        at++;
    return at;
}

static ls_status expected(const char *what, const char *at, struct ls_error *err)
{
    char shown[EXCERPT_SIZE];
    if (*at == '\n')
        return ls_fail(
            err, LS_INVALID,
            "ends where %s should be; JSON Lines has one whole object on each line, as `jq -c .` writes",
            what);
    return ls_fail(err, LS_INVALID, "has `%s` where %s should be",
                   excerpt(shown, at, (size_t)((const char *)rawmemchr(at, '\n') - at)), what);
}

/* Returns the closing quote, or the line's end. */
static inline const char *pass_string(const char *at, bool *escaped)
{
    for (at++; *at != '"' && *at != '\n'; at++) {
        if (*at == '\\' && at[1] != '\n') {
            *escaped = true;
            at++;
        }
    }
    return at;
}

/* Returns the closing bracket, or the line's end. */
static const char *pass_nested(const char *at)
{
    bool escaped = false;
    for (size_t depth = 0;; at++) {
        at += strcspn(at, "[]{}\"\n"); /* It also stops at a NUL, which the loop then passes. */
        if (*at == '"')
            at = pass_string(at, &escaped);
        depth += *at == '[' || *at == '{';
        if (*at == '\n' || ((*at == ']' || *at == '}') && --depth == 0))
            return at;
    }
}

static inline bool is_bare(char c)
{
    return is_digit(c) || c == '.' || c == '-' || c == '+' || (unsigned)((c | 0x20) - 'a') < 26;
}

static inline ls_status take_token(struct jsonl_scan *scan, struct token *out, struct ls_error *err)
{
    const char *at = pass_blanks(scan->at), *end = at;
    *out = (struct token){ .kind = TOKEN_BARE };
    if (*at == '"') {
        end = pass_string(at, &out->escaped);
        out->kind = TOKEN_STRING;
        out->text = (struct string){ at + 1, (size_t)(end - at - 1) };
        scan->at = end + 1;
        return *end == '"' ? LS_OK : expected("a closing quote", end, err);
    }
    if (*at == '[' || *at == '{') {
        end = pass_nested(at);
        out->kind = *at == '[' ? TOKEN_LIST : TOKEN_OBJECT;
        if (*end != (*at == '[' ? ']' : '}'))
            return expected(*at == '[' ? "]" : "}", end, err);
        end++;
    } else {
        while (is_bare(*end))
            end++;
        if (end - at == 4 && memcmp(at, "null", 4) == 0)
            out->kind = TOKEN_NULL;
    }
    out->text = (struct string){ at, (size_t)(end - at) };
    scan->at = end;
    return end > at ? LS_OK : expected("a value", at, err);
}

/* Passes the opening bracket or a comma, or else the closing bracket. */
static inline ls_status step(struct jsonl_scan *scan, struct ls_error *err)
{
    const char *at = pass_blanks(scan->at);
    if (!scan->closer)
        scan->closer = *at == '[' ? ']' : '}';
    else if (*at != ',' && *at != scan->closer)
        return expected(scan->closer == ']' ? "a comma or ]" : "a comma or }", at, err);
    if (*at != scan->closer)
        at = pass_blanks(at + 1);
    scan->done = *at == scan->closer;
    scan->at = at + scan->done;
    return LS_OK;
}

ls_status jsonl_next_element(struct jsonl_scan *scan, struct token *value, struct ls_error *err)
{
    ls_status rc = step(scan, err);
    return rc != LS_OK || scan->done ? rc : take_token(scan, value, err);
}

ls_status jsonl_next_member(struct jsonl_scan *scan, struct token *key, struct token *value,
                            struct ls_error *err)
{
    ls_status rc = step(scan, err);
    if (rc != LS_OK || scan->done)
        return rc;
    rc = *scan->at == '"' ? take_token(scan, key, err) : expected("a key in double quotes", scan->at, err);
    if (rc != LS_OK)
        return rc;
    scan->at = pass_blanks(scan->at);
    if (*scan->at != ':')
        return expected("a colon", scan->at, err);
    scan->at++;
    return take_token(scan, value, err);
}

bool jsonl_is_filler(const char *at)
{
    return *at == '\n' || *at == '#' || text_starts_with(at, "//") || text_starts_with(at, "```");
}

ls_status jsonl_start_line(const char *line, const char **object, struct ls_error *err)
{
    const char *at = pass_blanks(range_skip_mark(line));
    *object = *at == '{' ? at : NULL;
    if (*at == '[')
        return ls_fail(err, LS_INVALID,
                       "starts a JSON array, but JSON Lines has one object on each line; `jq -c '.[]'` "
                       "converts an array of objects");
    return *object || jsonl_is_filler(at) ? LS_OK : expected("a JSON object", at, err);
}

ls_status jsonl_end_line(const struct jsonl_scan *scan, const char **next, struct ls_error *err)
{
    const char *at = pass_blanks(scan->at);
    if (*at == ',')
        at = pass_blanks(at + 1);
    *next = at + 1;
    return *at == '\n' ? LS_OK : expected("the line's end", at, err);
}

/* The four digits after \u, or -1. */
static int32_t read_unit(const char *at, const char *end)
{
    if (end - at < 6 || at[0] != '\\' || at[1] != 'u')
        return -1;
    int32_t unit = 0;
    for (int i = 2; i < 6; i++) {
        int letter = (at[i] | 0x20) - 'a';
        if (!is_digit(at[i]) && (letter < 0 || letter > 5))
            return -1;
        unit = unit * 16 + (is_digit(at[i]) ? at[i] - '0' : letter + 10);
    }
    return unit;
}

/* Half a surrogate pair, as cutting a string in JavaScript leaves, becomes the replacement character. */
static char *put_character(const char **at, const char *end, char *to)
{
    static const uint8_t leads[] = { 0, 0xc0, 0xe0, 0xf0 };
    int32_t code = read_unit(*at, end), low = read_unit(*at + 6, end);
    bool pair = code >= 0xd800 && code < 0xdc00 && low >= 0xdc00 && low < 0xe000;
    *at += pair ? 12 : 6;
    if (code >= 0xd800 && code < 0xe000)
        code = pair ? 0x10000 + ((code & 0x3ff) << 10 | (low & 0x3ff)) : 0xfffd;
    int more = (code >= 0x80) + (code >= 0x800) + (code >= 0x10000);
    *to++ = (char)(leads[more] | code >> 6 * more);
    while (more-- > 0)
        *to++ = (char)(0x80 | (code >> 6 * more & 0x3f));
    return to;
}

ls_status jsonl_unescape(struct token *token, char **room, struct ls_error *err)
{
    static const char letters[] = "\"\\/bfnrt", meanings[] = "\"\\/\b\f\n\r\t";
    char *to = *room;
    for (const char *at = token->text.data, *end = at + token->text.length; at < end;) {
        const char *letter = *at == '\\' && at[1] ? strchr(letters, at[1]) : NULL;
        if (*at != '\\') {
            *to++ = *at++;
        } else if (letter) {
            *to++ = meanings[letter - letters];
            at += 2;
        } else if (read_unit(at, end) >= 0) {
            to = put_character(&at, end, to);
        } else {
            return expected("one of JSON's escapes", at, err);
        }
    }
    *token = (struct token){ .kind = TOKEN_STRING, .text = { *room, (size_t)(to - *room) } };
    *to = '\0';
    *room = to + 1;
    return LS_OK;
}
