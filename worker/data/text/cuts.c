/* Whether a line end lies within quotes can be told from nearby. An even run of quotes changes nothing. After
 * an odd run that cannot open a cell, we are outside; after one that cannot close a cell, inside. */
#include "worker/data/text/cuts.h"

#include <string.h>

enum { GLANCE_BYTES = 4 << 10 };

struct quoting {
    char separator;
    bool backslashes, inside, sure;
};

static bool is_padding(char c, char separator)
{
    return c != separator && (c == ' ' || c == '\t' || c == '\r');
}

static bool may_open(const char *begin, const char *quote, char separator)
{
    const char *at = quote;
    while (at > begin && is_padding(at[-1], separator))
        at--;
    if (at - begin >= 3 && range_skip_mark(at - 3) == at)
        return at - 3 == begin || at[-4] == '\n';
    return at == begin || at[-1] == separator || at[-1] == '\n';
}

static bool may_close(const char *after, char separator)
{
    while (is_padding(*after, separator))
        after++;
    return *after == separator || *after == '\n';
}

static void pass_lines(struct quoting *state, const char *begin, const char *end)
{
    for (const char *at = begin; state->separator && (at = memchr(at, '"', (size_t)(end - at)));) {
        const char *run = at + (state->backslashes && csv_is_escaped(begin, at));
        at += strspn(at, "\"");
        if ((at - run) % 2 == 0)
            continue;
        if (!may_open(begin, run, state->separator))
            state->inside = false, state->sure = true;
        else if (!state->sure && !may_close(at, state->separator))
            state->inside = true, state->sure = true;
        else
            state->inside = !state->inside;
    }
}

static uint64_t place_of(const struct range *range)
{
    if (range->ended && range->at == range->end)
        return range->stop;
    return range->start + range->dropped + (uint64_t)(range->at - range->lines.data);
}

/* Passes the line that holds the byte at `offset`, and all before it. */
static ls_status pass_beyond(struct range *range, uint64_t offset, struct quoting *state,
                             struct ls_error *err)
{
    while (place_of(range) <= offset && !(range->ended && range->at == range->end)) {
        if (range->at == range->end) {
            ls_status rc = range_fill(range, err);
            if (rc != LS_OK)
                return rc;
            continue;
        }
        const char *from =
            range->at + LS_MIN(offset - place_of(range), (uint64_t)(range->end - range->at - 1));
        const char *stop = (const char *)memchr(from, '\n', (size_t)(range->end - from)) + 1;
        pass_lines(state, range->at, stop);
        range->at = stop;
    }
    return LS_OK;
}

/* Starts `back` bytes before `near`, supposing that to be outside quotes. */
static ls_status search(const struct ranges *file, uint64_t near, uint64_t back, uint64_t *cut, bool *sure,
                        struct ls_error *err)
{
    struct range range;
    struct quoting state = { .separator = file->dialect.separator, .backslashes = file->dialect.backslashes },
                   ignored = { 0 };
    ls_status rc = range_open_raw(file, near - back, file->size, &range, err);
    if (rc == LS_OK)
        rc = pass_beyond(&range, near - back, &ignored, err);
    if (rc == LS_OK)
        rc = pass_beyond(&range, near, &state, err);
    *cut = place_of(&range);
    uint64_t limit = LS_MIN(*cut + (state.sure ? RANGES_LONGEST_LINE : CUTS_REACH), file->size);
    while (rc == LS_OK && state.inside && place_of(&range) < limit)
        rc = pass_beyond(&range, place_of(&range), &state, err);
    if (!state.inside)
        *cut = place_of(&range);
    *sure = state.sure || !file->dialect.separator;
    range_close(&range);
    return rc;
}

ls_status cuts_find(const struct ranges *file, size_t index, uint64_t *out, struct ls_error *err)
{
    *out = index == 0 ? 0 : file->size;
    if (index == 0 || index == file->count)
        return LS_OK;
    uint64_t body = index * file->range_bytes, near = file->head_bytes + body;
    bool sure = false;
    ls_status rc = search(file, near, file->dialect.separator ? LS_MIN(body, (uint64_t)GLANCE_BYTES) : 0, out,
                          &sure, err);
    if (rc == LS_OK && !sure)
        rc = search(file, near, LS_MIN(body, (uint64_t)CUTS_REACH), out, &sure, err);
    return rc;
}
