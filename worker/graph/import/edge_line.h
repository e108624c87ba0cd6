/* The cells of one line of an edge list. The text must end in LF. */
#pragma once

#include "base/text.h"
#include "worker/data/text/csv_record.h"

enum { EDGE_MOST_CELLS = 1024 };

struct edge_dialect {
    struct csv_dialect csv; /* A separator of ' ' stands for any run of spaces and tabs. */
    bool quotes;            /* If not, they are part of the names. */
    bool padded;            /* Spaces around cells are no part of the names. With `quotes` they never are. */
};

/* Starts zeroed, and needs edge_line_free. */
struct edge_line {
    const char *begin, *next;
    size_t count, width; /* Its cells, if only the first are kept; and without the empty ones at the end. */
    size_t lines;        /* More than 1 where a quoted cell has line breaks. */
    bool unclosed;       /* A quote runs to the end of the text. */
    bool stray;          /* A quote swallows lines, and ends where no cell does. */
    struct text unescaped;
    struct string cells[EDGE_MOST_CELLS];
};

void edge_line_split(struct edge_line *line, const char *at, const char *end, struct edge_dialect dialect);
void edge_line_free(struct edge_line *line);

/* A fence that was copied from Markdown counts too. */
bool edge_line_is_blank(const char *at);

/* Such a line is a comment, unless it has an edge's cells: #hashtag is a name. */
static inline bool edge_line_is_marked(const char *at)
{
    return *at == '#' || *at == '%';
}

/* With a space or nothing after the mark, as comments are written and few names are. */
static inline bool edge_line_is_remark(const char *at)
{
    return edge_line_is_marked(at) && (at[1] == ' ' || at[1] == '\r' || at[1] == '\n');
}

static inline bool edge_line_is_filler(const char *at)
{
    return edge_line_is_remark(at) || edge_line_is_blank(at);
}
