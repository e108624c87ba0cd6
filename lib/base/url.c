#include "base/url.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "base/memory.h"

size_t url_scheme_length(const char *text)
{
    size_t length = strcspn(text, ":/");
    return text_starts_with(text + length, "://") ? length : 0;
}

bool url_has_scheme(const char *text, const char *scheme)
{
    return url_scheme_length(text) == strlen(scheme) && strncasecmp(text, scheme, strlen(scheme)) == 0;
}

static const char *skip_user(const char *authority)
{
    size_t length = strcspn(authority, "/?#");
    const char *at = memrchr(authority, '@', length);
    const char *host = at ? at + 1 : authority, *end = authority + length;
    const char *colon = *host == '[' ? NULL : memchr(host, ':', (size_t)(end - host));
    /* What is no port is the start of a password in which a slash was left unescaped. */
    if (colon && (colon + 1 == end || colon + 1 + strspn(colon + 1, "0123456789") != end) && strchr(end, '@'))
        return strrchr(end, '@') + 1;
    return host;
}

char *url_redact(const char *text)
{
    size_t scheme = url_scheme_length(text);
    if (scheme == 0)
        return memory_string(text);
    const char *rest = skip_user(text + scheme + 3);
    size_t length = url_has_scheme(text, "s3") ? strlen(rest) : strcspn(rest, "?#");
    return text_format("%.*s%.*s", (int)scheme + 3, text, (int)length, rest);
}

void url_encode(struct text *out, const char *text, const char *kept)
{
    text_add(out, "");
    for (const unsigned char *at = (const unsigned char *)text; *at; at++) {
        if ((*at < 128 && isalnum(*at)) || strchr("-._~", *at) || strchr(kept, *at))
            text_append(out, at, 1);
        else
            text_printf(out, "%%%02X", *at);
    }
}

void url_decode(char *text)
{
    char *out = text;
    for (const char *at = text; *at; at++) {
        bool escape = *at == '%' && isxdigit((unsigned char)at[1]) && isxdigit((unsigned char)at[2]);
        long value = escape ? strtol((char[]){ at[1], at[2], 0 }, NULL, 16) : 0;
        *out++ = (char)(value ? value : *at);
        at += value ? 2 : 0;
    }
    *out = '\0';
}
