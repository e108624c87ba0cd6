/* A text file cut into byte ranges at line ends, for readers of text formats. They see UTF-8 in which every
 * line ends in LF or CRLF. A file that is gzipped, or must be converted as UTF-16 is, has one range. */
#pragma once

#include <iconv.h>

#include "base/text.h"
#include "worker/data/input.h"
#include "worker/data/table.h"
#include "worker/data/text/csv_record.h"

enum { RANGES_LONGEST_LINE = 64 << 20 };

/* Holds no resources. */
struct ranges {
    const char *path;
    atomic_llong *ticks;
    char encoding[32]; /* iconv's name, or "" for UTF-8 in which a malformed line is Windows-1252. */
    bool gzipped;
    uint64_t size, range_bytes;
    size_t count;
    size_t head_lines, head_bytes; /* What the first range skips. The bytes may be too many. */
    struct csv_dialect dialect;    /* Of CSV, whose quoted cells are not cut; else zeros. */
};

/* One range, block by block. */
struct range {
    const char *at, *end; /* Whole lines, then a NUL. The reader advances `at`... */
    size_t line;          /* ...and counts here the lines that it has passed. */
    bool ended;           /* Nothing follows `end`. */

    const struct ranges *file;
    struct input *in; /* Of a gzipped file. */
    int fd;
    uint64_t start, offset, stop, dropped;
    bool raw; /* Keeps every byte's place. */
    iconv_t converter;
    struct text lines, undecoded, unfinished;
};

/* Borrows in->path and in->ticks, and reads nothing from `in`. `encoding` is NULL, or a name that iconv
 * knows. */
LS_MUST_USE ls_status ranges_open(const struct input *in, const char *encoding, struct ranges *out,
                                  struct ls_error *err);
/* Leaves out the file's first lines, which took `bytes` as they were read. */
void ranges_skip_head(struct ranges *file, size_t lines, size_t bytes);
struct table_part ranges_part(const struct ranges *file, size_t index);

/* Starts with no lines. A range may turn out empty. `out` needs range_close also after a failure. */
LS_MUST_USE ls_status range_open(const struct ranges *file, size_t index, struct range *out,
                                 struct ls_error *err);
/* Likewise, for all of the file, to take a sample. */
LS_MUST_USE ls_status range_open_whole(const struct ranges *file, struct range *out, struct ls_error *err);
/* Keeps [at, end), which moves, and adds at least one line or sets `ended`. */
LS_MUST_USE ls_status range_fill(struct range *range, struct ls_error *err);
/* Advances until range->line is `lines`, or to the end. */
LS_MUST_USE ls_status range_pass_lines(struct range *range, size_t lines, struct ls_error *err);
/* Puts "line N" before the error, for the line that was next when range->line was `line`. It reads the file
 * up to the range to count. */
void range_blame(const struct range *range, size_t line, struct ls_error *err);
/* The same for a parser's own error, which it replaces if a damaged gzip stream is the real cause. Afterwards
 * only range_close is valid. Always LS_INVALID. */
LS_MUST_USE ls_status range_refuse(struct range *range, size_t line, struct ls_error *err);
void range_close(struct range *range);

/* in->head as a string, roughly decoded, for telling formats apart; NULL if it is no text. The caller frees
 * it. */
char *ranges_preview(const struct input *in);

/* Skips a byte order mark, which joining files leaves at the start of any line. */
static inline const char *range_skip_mark(const char *at)
{
    return at[0] == '\xef' && at[1] == '\xbb' && at[2] == '\xbf' ? at + 3 : at;
}
