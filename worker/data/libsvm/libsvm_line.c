#include "worker/data/libsvm/libsvm_line.h"

#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "worker/data/builder.h"
#include "worker/data/number.h"
#include "worker/data/text/ranges.h"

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

static ls_status parse_entries(const char *at, struct column_buffer *features, struct ls_error *err)
{
    uint32_t *columns = features->indices + features->count;
    float *values = features->values.floats + features->count;
    size_t count = 0;
    bool rising = true;
    for (; !ends_row(*at); at = skip_blanks(at), count++) {
        ls_status rc = parse_entry(&at, &columns[count], &values[count], err);
        if (rc != LS_OK)
            return rc;
        rising = rising && (count == 0 || columns[count] > columns[count - 1]);
    }
    if (!rising && sort_row(columns, values, count, err) != LS_OK)
        return LS_INVALID;
    features->count += count;
    column_buffer_end_row(features, false);
    return LS_OK;
}

ls_status libsvm_parse_line(const char *line, size_t length, bool needs_label, float *label,
                            struct column_buffer *features, struct ls_error *err)
{
    const char *word = skip_blanks(range_skip_mark(line));
    if (ends_row(*word))
        return LS_OK;
    const char *at = number_parse(word, '.', label);
    if (at && *at == ':' && !needs_label) {
        at = word;
    } else if (!at || !ends_word(*at)) {
        ls_status rc = number_refuse(word, word_length(word), err);
        return ls_wrap(err, rc, "label");
    }
    at = skip_blanks(at);
    if (at[0] == 'q' && at[1] == 'i' && at[2] == 'd' && at[3] == ':')
        at = skip_blanks(at + word_length(at));
    /* An entry takes at least four bytes. */
    ls_status rc = column_buffer_reserve(features, 1, length / 4 + 1, err);
    return rc == LS_OK ? parse_entries(at, features, err) : rc;
}

/* A line whose second word is an entry settles it. Labels alone could be anything: then the name decides. */
bool libsvm_recognise(const struct input *in)
{
    char *text = ranges_preview(in), *rest = text;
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
        only_labels = only_labels && !strpbrk(line, ",;|{") && (!*second || strchr(line, ':')) &&
                      (!*label || number_parse(label, '.', &value) == label + label_length ||
                       (*second && digits && second[digits] == ':'));
    }
    free(text);
    const char *name = basename(in->path);
    return found || (only_labels && !strcasestr(name, ".csv") && !strcasestr(name, ".tsv"));
}
