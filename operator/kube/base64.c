#include "operator/kube/base64.h"

#include <ctype.h>
#include <string.h>

#include "base/text.h"

char *base64_decode(const char *encoded)
{
    static const char digits[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
    if (!encoded)
        return NULL;
    struct text out = { 0 };
    unsigned bits = 0, count = 0;
    for (; *encoded && *encoded != '='; encoded++) {
        if (isspace((unsigned char)*encoded))
            continue;
        const char *digit = strchr(digits, *encoded);
        if (!digit) {
            text_free(&out);
            return NULL;
        }
        bits = bits << 6 | (unsigned)(digit - digits);
        count += 6;
        if (count >= 8) {
            count -= 8;
            text_append(&out, &(unsigned char){ (unsigned char)(bits >> count) }, 1);
        }
    }
    return text_release(&out);
}
