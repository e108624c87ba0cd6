/* Text files, parsed block by block on several threads. Parsers see UTF-8 without a byte order mark, in which
 * every line ends in LF or CRLF. */
#pragma once

#include "worker/data/format.h"

enum { LINES_LONGEST = 64 << 20 };

/* Starts as { .in = input }. */
struct lines {
    struct input *in;
    char *data; /* What is read and not yet parsed. The last line is incomplete unless `ended`. */
    size_t length, room;
    size_t line; /* How many lines came before `data`. */
    bool ended;
    enum lines_encoding { LINES_UTF8, LINES_UTF16LE, LINES_UTF16BE } encoding;
    bool bare_returns;  /* Lines end in CR alone. */
    unsigned surrogate; /* The first half of a UTF-16 pair, or 0. */
};

/* A run of whole records, for one thread. */
struct piece {
    const char *begin, *end; /* end[-1] is LF. */
    struct builder rows;
    size_t lines; /* The parser counts those that it has finished, so that an error finds its line. */
    struct ls_error err;
};

struct line_parser {
    const void *context;
    /* The end of the first record that ends after `from`, or NULL. A record starts at `begin`. Without this
     * function, records are lines. */
    const char *(*cut)(const void *context, const char *begin, const char *from, const char *end);
    ls_status (*parse)(const void *context, struct piece *piece);
};

/* Reads on until `length` is at least `size`, or the file ends. */
LS_MUST_USE ls_status lines_fill(struct lines *lines, size_t size, struct ls_error *err);
/* Drops bytes that the caller has dealt with. */
void lines_skip(struct lines *lines, size_t size);
/* Parses the rest of the file into load->builder, whose layout is set. Rows and errors are the same for any
 * number of threads. */
LS_MUST_USE ls_status lines_parse(struct lines *lines, const struct line_parser *parser, struct load *load,
                                  struct ls_error *err);
void lines_free(struct lines *lines);

/* in->head as a string, roughly decoded, for telling formats apart; NULL if it is no text. The caller frees
 * it. */
char *lines_preview(const struct input *in);

/* Skips a byte order mark, which joining files leaves at the start of a line. */
static inline const char *lines_skip_mark(const char *at)
{
    return at[0] == '\xef' && at[1] == '\xbb' && at[2] == '\xbf' ? at + 3 : at;
}
