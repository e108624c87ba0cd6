#include "worker/data/text/accents.h"

#include <stdlib.h>
#include <string.h>
#include <utf8proc.h>

/* Composing changes nothing below U+0300, nor in basic Cyrillic or U+5000 to U+9FFF. */
static bool may_change(struct string text)
{
    for (size_t i = 0; i < text.length; i++) {
        uint8_t byte = (uint8_t)text.data[i];
        if (byte >= 0xcc && byte != 0xd0 && byte != 0xd1 && (byte < 0xe5 || byte > 0xe9))
            return true;
    }
    return false;
}

char *accents_compose(struct string *text)
{
    if (text->length > ACCENTS_LONGEST_TEXT || !may_change(*text))
        return NULL;
    uint8_t *composed = NULL;
    utf8proc_ssize_t length = utf8proc_map((const uint8_t *)text->data, (utf8proc_ssize_t)text->length,
                                           &composed, UTF8PROC_STABLE | UTF8PROC_COMPOSE);
    if (length < 0 || ((size_t)length == text->length && memcmp(composed, text->data, text->length) == 0)) {
        free(composed);
        return NULL;
    }
    *text = (struct string){ (const char *)composed, (size_t)length };
    return (char *)composed;
}
