/* The number parser must agree with the C library, bit for bit. */
#include <string.h>

#include "base/text.h"
#include "tests/fuzz/fuzz.h"
#include "worker/data/number.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    char *text = text_format("%.*s", (int)size, size ? (const char *)data : ""), *expected_end = NULL;
    float value = 0;
    const char *end = number_parse(text, '.', &value);
    if (end && !strpbrk(text, "xX")) { /* strtof also reads hexadecimal. */
        promise(value == strtof(text, &expected_end));
        promise(end == expected_end);
    }
    double wide = 0;
    end = number_parse_double(text, '.', &wide);
    if (end && !strpbrk(text, "xX")) {
        promise(wide == strtod(text, &expected_end));
        promise(end == expected_end);
    }
    free(text);
    return 0;
}
