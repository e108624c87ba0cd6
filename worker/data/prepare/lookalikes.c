#include "worker/data/prepare/lookalikes.h"

#include <ctype.h>
#include <string.h>

#include "base/text.h"
#include "worker/data/number.h"
#include "worker/data/prepare/dictionary.h"

static void fold(struct text *out, const char *value)
{
    static const char no_break_space[] = "\xc2\xa0";
    out->length = 0;
    text_add(out, "");
    for (const char *at = value; *at; at++) {
        if (text_starts_with(at, no_break_space))
            at++;
        else if (!isspace((unsigned char)*at) && strcmp(at, ".") != 0)
            text_append(out, &(char){ (char)tolower((unsigned char)*at) }, 1);
    }
}

char *lookalikes_describe(char *const *values, size_t count)
{
    struct dictionary seen = { 0 }; /* A value is a place among `values`, plus 1. */
    struct text folded = { 0 };
    char *words = NULL, one[EXCERPT_SIZE], other[EXCERPT_SIZE];
    for (size_t i = 0; i < count && !words; i++) {
        fold(&folded, values[i]);
        struct word *word = dictionary_add(&seen, (struct string){ folded.data, folded.length });
        const char *earlier = word->value ? values[word->value - 1] : NULL;
        if (earlier)
            words = text_format(
                "\"%s\" and \"%s\" count as different, but differ only in case, blanks or a period",
                excerpt(one, earlier, strlen(earlier)), excerpt(other, values[i], strlen(values[i])));
        word->value = i + 1;
    }
    text_free(&folded);
    dictionary_free(&seen);
    return words;
}
