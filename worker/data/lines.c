#include "worker/data/lines.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "base/memory.h"

enum { PIECE_BYTES = 1 << 20, MOST_THREADS = 32, UTF16_STEP_BYTES = 32 << 10 };

static enum lines_encoding find_encoding(const struct input *in)
{
    const char *head = in->head;
    if (in->head_length < 4)
        return LINES_UTF8;
    if (memcmp(head, "\xff\xfe", 2) == 0 || (head[0] && !head[1] && head[2] && !head[3]))
        return LINES_UTF16LE;
    if (memcmp(head, "\xfe\xff", 2) == 0 || (!head[0] && head[1] && !head[2] && head[3]))
        return LINES_UTF16BE;
    return LINES_UTF8;
}

static unsigned unit_at(enum lines_encoding encoding, const char *at)
{
    unsigned first = (uint8_t)at[0], second = (uint8_t)at[1];
    return encoding == LINES_UTF16LE ? second << 8 | first : first << 8 | second;
}

char *lines_preview(const struct input *in)
{
    enum lines_encoding encoding = find_encoding(in);
    char *text = memory_new(in->head_length + 1, 1);
    size_t length = 0, step = encoding == LINES_UTF8 ? 1 : 2;
    for (size_t i = 0; i + step <= in->head_length; i += step) {
        unsigned unit = step == 1 ? (uint8_t)in->head[i] : unit_at(encoding, in->head + i);
        if (unit == 0 && i < 512) { /* Further on, the parser says on which line the damage is. */
            free(text);
            return NULL;
        }
        if (unit < 0x80)
            text[length++] = (char)(unit == '\r' ? '\n' : unit);
    }
    return text;
}

static void put_unit(struct lines *lines, unsigned unit)
{
    static const uint8_t leads[] = { 0, 0xc0, 0xe0, 0xf0 };
    if (unit >> 10 == 0xd800 >> 10 && !lines->surrogate) {
        lines->surrogate = unit;
        return;
    }
    if (lines->surrogate && unit >> 10 == 0xdc00 >> 10)
        unit = 0x10000 + ((lines->surrogate & 0x3ff) << 10 | (unit & 0x3ff));
    else if (lines->surrogate)
        lines->data[lines->length++] = '?';
    lines->surrogate = 0;
    int more = (unit >= 0x80) + (unit >= 0x800) + (unit >= 0x10000);
    lines->data[lines->length++] = (char)(leads[more] | unit >> 6 * more);
    while (more-- > 0)
        lines->data[lines->length++] = (char)(0x80 | (unit >> 6 * more & 0x3f));
}

static ls_status read_some(struct lines *lines, size_t size, struct ls_error *err)
{
    size_t got = 0;
    if (lines->encoding == LINES_UTF8) {
        ls_status rc = input_read(lines->in, lines->data + lines->length, size, &got, err);
        lines->length += got;
        lines->ended = got < size;
        return rc;
    }
    char units[UTF16_STEP_BYTES];
    ls_status rc = input_read(lines->in, units, sizeof units, &got, err);
    for (size_t i = 0; i + 1 < got; i += 2)
        put_unit(lines, unit_at(lines->encoding, units + i));
    lines->ended = got < sizeof units;
    return rc == LS_OK && got % 2 ? ls_fail(err, LS_INVALID, "truncated within a UTF-16 character") : rc;
}

ls_status lines_fill(struct lines *lines, size_t size, struct ls_error *err)
{
    if (lines->ended)
        return LS_OK;
    if (!lines->data) {
        const struct input *in = lines->in;
        lines->encoding = find_encoding(in);
        lines->bare_returns =
            memchr(in->head, '\r', in->head_length - 1) && !memchr(in->head, '\n', in->head_length);
    }
    size_t before = lines->length, room = size + 2 * UTF16_STEP_BYTES;
    if (!lines->data || lines->room < room) {
        lines->data = memory_resize(lines->data, room, 1);
        lines->room = room;
    }
    while (!lines->ended && lines->length < size) {
        ls_status rc = read_some(lines, size - lines->length, err);
        if (rc != LS_OK)
            return rc;
    }
    for (size_t i = before; lines->bare_returns && i < lines->length; i++)
        if (lines->data[i] == '\r')
            lines->data[i] = '\n';
    if (lines->ended && lines->length && lines->data[lines->length - 1] == '\x1a') /* DOS's end of file. */
        lines->length--;
    if (lines->ended && lines->length && lines->data[lines->length - 1] != '\n')
        lines->data[lines->length++] = '\n';
    return LS_OK;
}

static void drop(struct lines *lines, size_t size)
{
    lines->length -= size;
    memmove(lines->data, lines->data + size, lines->length);
}

void lines_skip(struct lines *lines, size_t size)
{
    for (size_t i = 0; i < size; i++)
        lines->line += lines->data[i] == '\n';
    drop(lines, size);
}

struct job {
    const struct line_parser *parser;
    struct piece piece;
    ls_status rc;
    pthread_t thread;
    bool threaded;
};

static void *run_job(void *argument)
{
    struct job *job = argument;
    job->rc = job->parser->parse(job->parser->context, &job->piece);
    return NULL;
}

static const char *cut(const struct line_parser *parser, const char *begin, const char *from, const char *end)
{
    if (parser->cut)
        return parser->cut(parser->context, begin, from, end);
    const char *newline = memchr(from, '\n', (size_t)(end - from));
    return newline ? newline + 1 : NULL;
}

/* Gives each job a piece, as far as whole records reach. Returns how many have one. */
static size_t share_out(const struct lines *lines, struct job *jobs, size_t most)
{
    const char *at = lines->data, *end = at + lines->length;
    size_t count = 0;
    for (; count < most && at < end; count++) {
        const char *stop = end - at > PIECE_BYTES ? cut(jobs->parser, at, at + PIECE_BYTES, end) : NULL;
        if (!stop && lines->ended)
            stop = end;
        if (!stop && count == 0) /* What precedes a long record must not count towards its length. */
            stop = cut(jobs->parser, at, at, end);
        if (!stop)
            break;
        jobs[count].piece.begin = at;
        jobs[count].piece.end = at = stop;
        jobs[count].piece.lines = 0;
    }
    return count;
}

static ls_status run_jobs(struct lines *lines, struct job *jobs, size_t count, struct builder *builder,
                          struct ls_error *err)
{
    for (size_t i = 1; i < count; i++)
        jobs[i].threaded = pthread_create(&jobs[i].thread, NULL, run_job, &jobs[i]) == 0;
    ls_status rc = LS_OK;
    for (struct job *job = jobs; job < jobs + count; job++) {
        if (job->threaded)
            pthread_join(job->thread, NULL);
        else
            run_job(job);
        lines->line += job->piece.lines;
        if (rc == LS_OK && job->rc != LS_OK)
            rc = ls_fail(err, job->rc, "line %zu: %s", lines->line + 1, job->piece.err.text);
        if (rc == LS_OK)
            rc = builder_take(builder, &job->piece.rows, err);
    }
    drop(lines, (size_t)(jobs[count - 1].piece.end - lines->data));
    return rc;
}

ls_status lines_parse(struct lines *lines, const struct line_parser *parser, struct load *load,
                      struct ls_error *err)
{
    size_t threads = (size_t)LS_MIN(LS_MAX(load->request->threads, 1), MOST_THREADS);
    size_t block = threads * PIECE_BYTES + PIECE_BYTES / 8;
    struct job *jobs = memory_new(threads, sizeof *jobs);
    for (size_t i = 0; i < threads; i++) {
        jobs[i].parser = parser;
        jobs[i].piece.rows.set.layout = load->builder.set.layout;
        jobs[i].piece.rows.set.features = load->builder.set.features;
    }
    ls_status rc = lines_fill(lines, block, err);
    while (rc == LS_OK && lines->data && lines->length > 0) {
        size_t count = share_out(lines, jobs, threads);
        if (count > 0)
            rc = run_jobs(lines, jobs, count, &load->builder, err);
        else if (block < LINES_LONGEST)
            block = LS_MIN(2 * block, (size_t)LINES_LONGEST);
        else
            rc = ls_fail(err, LS_INVALID, "line %zu: longer than the limit of %d MiB%s", lines->line + 1,
                         LINES_LONGEST >> 20, parser->cut ? ", or a quote is never closed" : "");
        if (rc == LS_OK)
            rc = lines_fill(lines, block, err);
    }
    for (size_t i = 0; i < threads; i++)
        dataset_free(&jobs[i].piece.rows.set);
    free(jobs);
    return rc;
}

void lines_free(struct lines *lines)
{
    free(lines->data);
    *lines = (struct lines){ 0 };
}
