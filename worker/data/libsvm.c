/* LIBSVM text: `label [qid:N] index:value ... [# comment]` on each line. */
#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "worker/data/lines.h"
#include "worker/data/number.h"

static bool is_blank(char c)
{
    return c == ' ' || c == '\t' || c == '\r';
}

static bool ends_row(char c)
{
    return c == '\n' || c == '#';
}

static bool ends_word(char c)
{
    return is_blank(c) || ends_row(c);
}

static const char *skip_blanks(const char *at)
{
    while (is_blank(*at))
        at++;
    return at;
}

static size_t word_length(const char *word)
{
    size_t length = 0;
    while (!ends_word(word[length]))
        length++;
    return length;
}

struct entry {
    uint32_t column;
    float value;
};

static int compare_entries(const void *a, const void *b)
{
    return (int)((const struct entry *)a)->column - (int)((const struct entry *)b)->column;
}

static ls_status sort_row(uint32_t *columns, float *values, size_t count, struct ls_error *err)
{
    struct entry *entries = memory_new(count, sizeof *entries);
    for (size_t i = 0; i < count; i++)
        entries[i] = (struct entry){ columns[i], values[i] };
    qsort(entries, count, sizeof *entries, compare_entries);
    ls_status rc = LS_OK;
    for (size_t i = 0; rc == LS_OK && i < count; i++) {
        columns[i] = entries[i].column;
        values[i] = entries[i].value;
        if (i > 0 && columns[i] == columns[i - 1])
            rc = ls_fail(err, LS_INVALID, "index %u appears twice", columns[i]);
    }
    free(entries);
    return rc;
}

static ls_status parse_entry(const char **cursor, uint32_t *column, float *value, struct ls_error *err)
{
    char shown[EXCERPT_SIZE];
    const char *word = *cursor, *at = word;
    uint64_t index = 0;
    for (; is_digit(*at); at++)
        index = LS_MIN(index * 10 + (uint64_t)(*at - '0'), (uint64_t)DATASET_MOST_FEATURES);
    if (at == word || *at != ':')
        return ls_fail(err, LS_INVALID, "\"%s\" is not index:value", excerpt(shown, word, word_length(word)));
    if (index == DATASET_MOST_FEATURES)
        return ls_fail(err, LS_INVALID, "index %s is over the limit of %d",
                       excerpt(shown, word, (size_t)(at - word)), DATASET_MOST_FEATURES - 1);
    *column = (uint32_t)index;
    *cursor = number_parse(++at, '.', value);
    if (*cursor && ends_word(**cursor))
        return LS_OK;
    ls_status rc = number_refuse(at, word_length(at), err);
    return ls_wrap(err, rc, "index %u", *column);
}

static ls_status parse_row(const char *word, struct builder *rows, struct ls_error *err)
{
    struct dataset *set = &rows->set;
    const char *at = number_parse(word, '.', &set->labels[set->rows]);
    if (!at || !ends_word(*at)) {
        ls_status rc = number_refuse(word, word_length(word), err);
        return ls_wrap(err, rc, "label");
    }
    at = skip_blanks(at);
    if (at[0] == 'q' && at[1] == 'i' && at[2] == 'd' && at[3] == ':')
        at = skip_blanks(at + word_length(at));
    size_t first = set->row_starts[set->rows], count = 0;
    uint32_t *columns = set->columns + first;
    float *values = set->values + first;
    bool rising = true;
    for (; !ends_row(*at); at = skip_blanks(at), count++) {
        ls_status rc = parse_entry(&at, &columns[count], &values[count], err);
        if (rc != LS_OK)
            return rc;
        rising = rising && (count == 0 || columns[count] > columns[count - 1]);
    }
    if (!rising && sort_row(columns, values, count, err) != LS_OK)
        return LS_INVALID;
    if (count > 0)
        set->features = LS_MAX(set->features, (size_t)columns[count - 1] + 1);
    set->row_starts[++set->rows] = first + count;
    return LS_OK;
}

static ls_status parse_piece(const void *context, struct piece *piece)
{
    (void)context;
    for (const char *at = piece->begin; at < piece->end; piece->lines++) {
        const char *newline = memchr(at, '\n', (size_t)(piece->end - at));
        at = skip_blanks(lines_skip_mark(at));
        if (!ends_row(*at)) { /* An entry takes at least four bytes. */
            ls_status rc = builder_reserve(&piece->rows, 1, (size_t)(newline - at) / 4 + 1, &piece->err);
            if (rc == LS_OK)
                rc = parse_row(at, &piece->rows, &piece->err);
            if (rc != LS_OK)
                return rc;
        }
        at = newline + 1;
    }
    return LS_OK;
}

/* A line whose second word is an entry settles it. Labels alone could be anything: then the name decides. */
static bool recognise(const struct input *in)
{
    char *text = lines_preview(in), *rest = text;
    bool found = false, only_labels = true;
    if (!text)
        return false;
    for (char *line; !found && (line = strsep(&rest, "\n"));) {
        line[strcspn(line, "#")] = '\0';
        const char *label = skip_blanks(line), *second = skip_blanks(label + strcspn(label, " \t"));
        size_t digits = strspn(second, "0123456789"), label_length = strcspn(label, " \t,;|\"");
        float value;
        const char *end =
            digits && second[digits] == ':' ? number_parse(second + digits + 1, '.', &value) : NULL;
        /* A table may start with a date and a time of day. */
        bool entry =
            end && (!*end || is_blank(*end)) && number_parse(label, '.', &value) == label + label_length;
        found = is_blank(label[label_length]) && (entry || text_starts_with(second, "qid:"));
        only_labels = only_labels && !strpbrk(line, ",;|{") && (!*second || strchr(line, ':'));
    }
    free(text);
    const char *name = basename(in->path);
    return found || (only_labels && !strcasestr(name, ".csv") && !strcasestr(name, ".tsv"));
}

static ls_status read_libsvm(struct load *load, struct input *in, struct ls_error *err)
{
    struct lines lines = { .in = in };
    load->builder.set.layout = DATASET_SPARSE;
    ls_status rc = lines_parse(&lines, &(struct line_parser){ .parse = parse_piece }, load, err);
    lines_free(&lines);
    return rc;
}

const struct format format_libsvm = { .name = "libsvm", .recognise = recognise, .read = read_libsvm };
