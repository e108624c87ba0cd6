#include "worker/data/text/ranges.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/memory.h"
#include "worker/data/text/cuts.h"

enum { BLOCK_BYTES = 128 << 10, RAW_BLOCK_BYTES = 16 << 10 };
enum { TELLING_BYTES = 512 }; /* Past these, a parser says on which line the damage is. */
/* Small files are cut finely enough for all threads, and large ones into not too many ranges. */
enum { LEAST_RANGE_BYTES = 1 << 20, MOST_RANGE_BYTES = 16 << 20, USUAL_RANGES = 256 };

struct wide_encoding {
    const char *name, *mark;
    size_t unit, low; /* The bytes of a character, and which of them is the lowest. */
};

static const struct wide_encoding *find_wide_encoding(const struct input *in)
{
    static const struct wide_encoding encodings[] = { { "UTF-32LE", "\xff\xfe\0\0", 4, 0 },
                                                      { "UTF-32BE", "\0\0\xfe\xff", 4, 3 },
                                                      { "UTF-16LE", "\xff\xfe", 2, 0 },
                                                      { "UTF-16BE", "\xfe\xff", 2, 1 } };
    const char *head = in->head;
    for (const struct wide_encoding *it = encodings;
         in->head_length >= 4 && it < encodings + LS_COUNT(encodings); it++)
        if (memcmp(head, it->mark, it->unit) == 0 ||
            (it->unit == 2 && head[it->low] && head[it->low + 2] && !head[1 - it->low] && !head[3 - it->low]))
            return it;
    return NULL;
}

char *ranges_preview(const struct input *in)
{
    const struct wide_encoding *wide = find_wide_encoding(in);
    char *text = memory_new(in->head_length + 1, 1);
    size_t length = 0, step = wide ? wide->unit : 1;
    size_t nuls = 0;
    bool odd = false;
    for (size_t i = 0; i + step <= in->head_length; i += step) {
        uint32_t unit = 0;
        for (size_t k = 0; k < step; k++)
            unit = unit << 8 | (uint8_t)in->head[i + (wide && wide->low == 0 ? step - 1 - k : k)];
        if (i < TELLING_BYTES) {
            nuls += unit == 0;
            odd = odd || (unit > 0 && unit < '\t') || (unit > '\r' && unit < '\x1a');
        }
        if (unit > 0 && unit < 0x80)
            text[length++] = (char)(unit == '\r' ? '\n' : unit);
    }
    /* Fixed-width exports leave a few NULs in text. */
    if (nuls == 0 || (!odd && 8 * nuls < LS_MIN(length, (size_t)TELLING_BYTES) && strchr(text, '\n')))
        return text;
    free(text);
    return NULL;
}

static ls_status open_converter(const char *encoding, iconv_t *out, struct ls_error *err)
{
    iconv_t converter = iconv_open("UTF-8", encoding);
    if ((intptr_t)converter == -1)
        return ls_fail(err, LS_INVALID, "the encoding \"%s\" is unknown; `iconv -l` lists the names",
                       encoding);
    *out = converter;
    return LS_OK;
}

ls_status ranges_open(const struct input *in, const char *encoding, struct ranges *out, struct ls_error *err)
{
    struct stat info;
    if (fstat(in->fd, &info) != 0)
        return ls_fail(err, LS_IO, "%m");
    const struct wide_encoding *wide = find_wide_encoding(in);
    *out = (struct ranges){
        .path = in->path, .ticks = in->ticks, .gzipped = in->gzip != NULL, .size = (uint64_t)info.st_size
    };
    if (wide) /* Which also knows the byte order. */
        TEXT_COPY(out->encoding, wide->name);
    else if (encoding && strcasecmp(encoding, "utf-8") != 0)
        TEXT_COPY(out->encoding, encoding);
    out->range_bytes =
        LS_MIN(LS_MAX(out->size / USUAL_RANGES, (uint64_t)LEAST_RANGE_BYTES), (uint64_t)MOST_RANGE_BYTES);
    ranges_skip_head(out, 0, 0);
    return LS_OK;
}

void ranges_skip_head(struct ranges *file, size_t lines, size_t bytes)
{
    file->head_lines = lines;
    file->head_bytes = bytes;
    uint64_t body = file->size - LS_MIN(file->size, bytes);
    file->count =
        file->gzipped || *file->encoding ? 1 : LS_MAX((body + file->range_bytes / 2) / file->range_bytes, 1U);
}

struct table_part ranges_part(const struct ranges *file, size_t index)
{
    uint64_t bytes = index + 1 < file->count ? file->range_bytes : file->size - index * file->range_bytes;
    return (struct table_part){ .path = file->path, .stored_bytes = bytes, .rows = -1 };
}

static ls_status open_bytes(const struct ranges *file, uint64_t start, uint64_t stop, struct range *out,
                            struct ls_error *err)
{
    *out = (struct range){ .file = file, .fd = -1, .start = start, .offset = start, .stop = stop };
    text_add(&out->lines, "");
    text_add(&out->unfinished, "");
    out->at = out->end = out->lines.data;
    if (*file->encoding && open_converter(file->encoding, &out->converter, err) != LS_OK)
        return LS_INVALID;
    if (file->gzipped)
        return input_open(file->path, file->ticks, &out->in, err);
    out->fd = open(file->path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    return out->fd < 0 ? ls_fail(err, LS_IO, "%m") : LS_OK;
}

ls_status range_open_whole(const struct ranges *file, struct range *out, struct ls_error *err)
{
    return open_bytes(file, 0, file->size, out, err);
}

ls_status range_open_raw(const struct ranges *file, uint64_t start, uint64_t stop, struct range *out,
                         struct ls_error *err)
{
    ls_status rc = open_bytes(file, start, stop, out, err);
    out->raw = true;
    return rc;
}

ls_status range_pass_lines(struct range *range, size_t lines, struct ls_error *err)
{
    ls_status rc = LS_OK;
    while (rc == LS_OK && range->line < lines && !(range->ended && range->at == range->end)) {
        if (range->at == range->end) {
            rc = range_fill(range, err);
        } else {
            range->at = (const char *)memchr(range->at, '\n', (size_t)(range->end - range->at)) + 1;
            range->line++;
        }
    }
    return rc;
}

ls_status range_open(const struct ranges *file, size_t index, struct range *out, struct ls_error *err)
{
    uint64_t start = 0, stop = 0;
    *out = (struct range){ .fd = -1 };
    ls_status rc = cuts_find(file, index, &start, err);
    if (rc == LS_OK)
        rc = cuts_find(file, index + 1, &stop, err);
    if (rc == LS_OK && start > stop)
        rc = ls_fail(err, LS_INVALID, "byte %llu: a quote is never closed", (unsigned long long)stop);
    if (rc == LS_OK)
        rc = open_bytes(file, start, stop, out, err);
    return rc == LS_OK && index == 0 ? range_pass_lines(out, file->head_lines, err) : rc;
}

static char *make_room(struct text *text, size_t more)
{
    if (text->capacity <= text->length + more) {
        text->capacity = LS_MAX(text->length + more + more / 8 + 1, text->capacity + text->capacity / 2);
        text->data = memory_resize(text->data, text->capacity, 1);
    }
    return text->data + text->length;
}

static ls_status read_bytes(struct range *range, size_t size, struct text *out, struct ls_error *err)
{
    size = range->in ? size : (size_t)LS_MIN(size, range->stop - range->offset);
    char *target = make_room(out, size);
    if (range->in) {
        size_t got = 0;
        ls_status rc = input_read(range->in, target, size, &got, err);
        out->length += got;
        range->ended = got < size;
        return rc;
    }
    ssize_t got = TEMP_FAILURE_RETRY(pread(range->fd, target, size, (off_t)range->offset));
    if (got < 0 || (got == 0 && size > 0))
        return ls_fail(err, got < 0 ? LS_IO : LS_INVALID,
                       got < 0 ? "%m" : "has become shorter since it was opened");
    out->length += (size_t)got;
    range->offset += (uint64_t)got;
    range->ended = range->offset == range->stop;
    if (range->file->ticks)
        atomic_fetch_add(range->file->ticks, 1);
    return LS_OK;
}

static size_t count_lines(const struct text *text)
{
    size_t count = 0;
    for (size_t i = 0; i < text->length; i++)
        count += text->data[i] == '\n';
    return count;
}

static ls_status read_converted(struct range *range, size_t size, struct ls_error *err)
{
    ls_status rc = read_bytes(range, size, &range->undecoded, err);
    if (rc != LS_OK)
        return rc;
    size_t left = range->undecoded.length, room = 4 * left + 16;
    char *from = range->undecoded.data, *to = make_room(&range->lines, room);
    bool malformed = iconv(range->converter, &from, &left, &to, &room) == (size_t)-1 && errno == EILSEQ;
    range->lines.length = (size_t)(to - range->lines.data);
    text_consume(&range->undecoded, range->undecoded.length - left);
    if (!malformed && !(range->ended && left))
        return LS_OK;
    ls_error_set(err, malformed ? "is not valid %s" : "truncated within a %s character",
                 range->file->encoding);
    return range_refuse(range, range->line + count_lines(&range->lines), err);
}

/* Turns each CR that ends a line by itself into LF. Windows programs also write CR CR LF. The last two bytes
 * wait for what follows. */
static void mend_returns(struct text *text, size_t from, bool ended)
{
    char *end = text->data + text->length - (ended ? 0 : LS_MIN(text->length - from, 2U));
    text->data[text->length] = '\0';
    for (char *at = text->data + from; (at = memchr(at, '\r', (size_t)(end - at))); at++)
        if (at[1] != '\n' && (at[1] != '\r' || at[2] != '\n'))
            *at = '\n';
}

static bool is_ascii(const char *at, size_t length)
{
    uint64_t all = 0, word = 0;
    for (; length >= sizeof word; at += sizeof word, length -= sizeof word) {
        memcpy(&word, at, sizeof word);
        all |= word;
    }
    memcpy(&word, at, length);
    return ((all | word) & 0x8080808080808080U) == 0;
}

static void append_windows_1252(iconv_t converter, char *line, size_t length, struct text *out)
{
    size_t room = 3 * length;
    char *to = make_room(out, room);
    while (iconv(converter, &line, &length, &to, &room) == (size_t)-1) { /* Five bytes have no meaning. */
        *to++ = '\xc2';
        *to++ = *line++;
        length--, room -= 2;
    }
    out->length = (size_t)(to - out->data);
}

/* Judging each line by itself gives the same text wherever the file is cut, and reads files of mixed origin.
 */
static ls_status mend_encoding(struct text *text, size_t from, struct ls_error *err)
{
    char *at = text->data + from, *end = text->data + text->length;
    if (is_ascii(at, (size_t)(end - at)) || text_is_utf8(at, (size_t)(end - at)))
        return LS_OK;
    iconv_t converter = NULL;
    if (open_converter("WINDOWS-1252", &converter, err) != LS_OK)
        return LS_INVALID;
    struct text mended = { 0 };
    text_append(&mended, text->data, from);
    for (size_t length = 0; at < end; at += length) {
        length = (size_t)((char *)memchr(at, '\n', (size_t)(end - at)) + 1 - at);
        if (text_is_utf8(at, length))
            text_append(&mended, at, length);
        else
            append_windows_1252(converter, at, length, &mended);
    }
    iconv_close(converter);
    text_free(text);
    *text = mended;
    return LS_OK;
}

static void finish_last_line(struct text *text, size_t from)
{
    if (text->length > from && text->data[text->length - 1] == '\x1a') /* DOS's end of file. */
        text->length--;
    if (text->length > from && text->data[text->length - 1] != '\n')
        text_add(text, "\n");
}

static ls_status refuse_length(struct range *range, struct ls_error *err)
{
    ls_error_set(err, "longer than the limit of %d MiB%s", RANGES_LONGEST_LINE >> 20,
                 range->file->dialect.separator ? ", or a quote is never closed" : "");
    if (range->raw)
        return ls_wrap(err, LS_INVALID, "the line at byte %llu", (unsigned long long)range->offset);
    /* Lines are kept for a sample, or else as the start of a quoted cell. */
    return range_refuse(range,
                        range->line + (range->file->dialect.separator ? 0 : count_lines(&range->lines)), err);
}

/* Reads until a line ends after `kept`, and sets *whole after the last that does. */
static ls_status read_lines(struct range *range, size_t kept, size_t *whole, struct ls_error *err)
{
    struct text *text = &range->lines;
    for (size_t from = kept;; from = LS_MAX(kept + 2, text->length) - 2) {
        if (text->length > RANGES_LONGEST_LINE)
            return refuse_length(range, err);
        size_t size = LS_MAX((size_t)(range->raw ? RAW_BLOCK_BYTES : BLOCK_BYTES),
                             LS_MIN(kept, (size_t)MOST_RANGE_BYTES));
        ls_status rc =
            range->converter ? read_converted(range, size, err) : read_bytes(range, size, text, err);
        if (rc != LS_OK)
            return rc;
        mend_returns(text, from, range->ended);
        if (range->ended)
            finish_last_line(text, kept);
        const char *last = memrchr(text->data + from, '\n', text->length - LS_MIN(from, text->length));
        *whole = range->ended || !last ? text->length : (size_t)(last + 1 - text->data);
        if (range->ended || last)
            return LS_OK;
    }
}

ls_status range_fill(struct range *range, struct ls_error *err)
{
    if (range->ended)
        return LS_OK;
    struct text *text = &range->lines;
    size_t passed = (size_t)(range->at - text->data), kept = text->length - passed, whole = 0;
    range->dropped += passed;
    text_consume(text, passed);
    text_append(text, range->unfinished.data, range->unfinished.length);
    range->unfinished.length = 0;
    ls_status rc = read_lines(range, kept, &whole, err);
    if (rc == LS_OK) {
        text_append(&range->unfinished, text->data + whole, text->length - whole);
        text->length = whole;
        rc = range->raw || range->converter ? LS_OK : mend_encoding(text, kept, err);
    }
    text->length = rc == LS_OK ? text->length : 0;
    *make_room(text, 0) = '\0';
    range->at = text->data;
    range->end = text->data + text->length;
    return rc;
}

void range_blame(const struct range *range, size_t line, struct ls_error *err)
{
    struct range before = { .fd = -1 };
    struct ls_error ignored;
    if (range->start == 0 || (range_open_raw(range->file, 0, range->start, &before, &ignored) == LS_OK &&
                              range_pass_lines(&before, SIZE_MAX, &ignored) == LS_OK))
        ls_error_prefix(err, "line %zu", before.line + line + 1);
    else
        ls_error_prefix(err, "line %zu after byte %llu", line + 1, (unsigned long long)range->start);
    range_close(&before);
}

ls_status range_refuse(struct range *range, size_t line, struct ls_error *err)
{
    range_blame(range, line, err);
    if (range->in)
        input_find_damage(range->in, err);
    return LS_INVALID;
}

void range_close(struct range *range)
{
    if (range->file && range->fd >= 0)
        close(range->fd);
    if (range->converter)
        iconv_close(range->converter);
    input_close(range->in);
    text_free(&range->lines);
    text_free(&range->undecoded);
    text_free(&range->unfinished);
    *range = (struct range){ .fd = -1 };
}
