#include "base/error.h"

#include <stdarg.h>
#include <stdio.h>

#include "base/text.h"

void ls_error_set(struct ls_error *err, const char *format, ...)
{
    char whole[sizeof err->text + 4]; /* An argument may point into err->text. */
    va_list args;
    va_start(args, format);
    vsnprintf(whole, sizeof whole, format, args);
    va_end(args);
    text_copy(err->text, sizeof err->text, whole);
}

void ls_error_prefix(struct ls_error *err, const char *format, ...)
{
    char context[sizeof err->text];
    va_list args;
    va_start(args, format);
    vsnprintf(context, sizeof context, format, args);
    va_end(args);
    ls_error_set(err, "%s: %s", context, err->text);
}

int ls_exit_status(ls_status code)
{
    if (code == LS_OK)
        return 0;
    return code == LS_INVALID ? 2 : 1;
}
