#include "worker/data/number.h"

#include <float.h>
#include <locale.h>
#include <math.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "base/text.h"

enum { LONGEST_NUMBER = 1024, MOST_EXPONENT = 100000 };
/* The most that fit: decimal digits in 64 bits, a power of ten in a double, a power of five in 64 bits. */
enum { MOST_DIGITS = 19, EXACT_POWER = 22, MOST_FIVES = 27 };

#define DECADE(d) \
    1e##d##0, 1e##d##1, 1e##d##2, 1e##d##3, 1e##d##4, 1e##d##5, 1e##d##6, 1e##d##7, 1e##d##8, 1e##d##9
static const double powers_of_ten[] = { DECADE(0), DECADE(1), DECADE(2), DECADE(3), DECADE(4), DECADE(5) };

static locale_t c_locale;

static void make_c_locale(void)
{
    c_locale = newlocale(LC_ALL_MASK, "C", (locale_t)0);
}

/* Spells the number as the C library wants it, in the locale that it returns. */
static locale_t respell(char copy[LONGEST_NUMBER + 1], const char *text, size_t length, char point)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    memcpy(copy, text, length);
    copy[length] = '\0';
    char *mark = strchr(copy, point);
    if (mark)
        *mark = '.';
    pthread_once(&once, make_c_locale);
    return c_locale;
}

static bool round_exactly(const char *text, size_t length, char point, float *out)
{
    char copy[LONGEST_NUMBER + 1];
    locale_t locale = respell(copy, text, length, point);
    *out = strtof_l(copy, NULL, locale);
    return isfinite(*out);
}

/* The double is within 4 of its last places of the true value. So it rounds to the same float, unless the 29
 * bits that a float drops are that close to one half. */
static bool round_quickly(uint64_t digits, int64_t exponent, float *out)
{
    size_t places = (size_t)(exponent < 0 ? -exponent : exponent);
    if (places >= LS_COUNT(powers_of_ten))
        return false;
    double value = exponent < 0 ? (double)(int64_t)digits / powers_of_ten[places]
                                : (double)(int64_t)digits * powers_of_ten[places];
    uint64_t bits;
    memcpy(&bits, &value, sizeof bits);
    uint64_t above_half = (bits - ((1U << 28) - 8)) & ((1U << 29) - 1);
    if (digits && (above_half <= 16 || value < FLT_MIN || value > FLT_MAX))
        return false;
    *out = (float)value;
    return true;
}

static const char *add_exponent(const char *at, int64_t *exponent)
{
    const char *digit = at + 1 + (at[1] == '-' || at[1] == '+');
    if (!is_digit(*digit))
        return at;
    int64_t value = 0;
    for (; is_digit(*digit); digit++)
        value = LS_MIN(value * 10 + (*digit - '0'), (int64_t)MOST_EXPONENT);
    *exponent += at[1] == '-' ? -value : value;
    return digit;
}

const char *number_parse(const char *text, char point, float *out)
{
    const uint64_t full = 100000000000000000; /* Digits past the 18th are beyond a double. */
    const char *first = text + (*text == '-' || *text == '+'), *at = first;
    uint64_t digits = 0;
    int64_t exponent = 0;
    if (!is_digit(*at) && !(*at == point && is_digit(at[1])))
        return NULL;
    for (; is_digit(*at); at++) {
        if (digits < full)
            digits = digits * 10 + (uint64_t)(*at - '0');
        else
            exponent++;
    }
    if (*at == point) {
        for (at++; is_digit(*at); at++) {
            if (digits < full) {
                digits = digits * 10 + (uint64_t)(*at - '0');
                exponent--;
            }
        }
    }
    if (*at == 'e' || *at == 'E')
        at = add_exponent(at, &exponent);
    float value = 0;
    if (at - first > LONGEST_NUMBER || (!round_quickly(digits, exponent, &value) &&
                                        !round_exactly(first, (size_t)(at - first), point, &value)))
        return NULL;
    *out = *text == '-' ? -value : value;
    return at;
}

static double power_of_two(int exponent)
{
    uint64_t bits = (uint64_t)(1023 + exponent) << 52;
    double value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

/* 10^n is 5^n * 2^n, and 5^27 fits 64 bits, so 128 bits hold the product, or enough of the quotient. */
static double scale_exactly(uint64_t digits, int exponent)
{
    __extension__ typedef unsigned __int128 wide;
    int places = abs(exponent), first = LS_MIN(places, EXACT_POWER);
    uint64_t fives = (uint64_t)(powers_of_ten[first] * power_of_two(-first));
    for (int i = first; i < places; i++)
        fives *= 5;
    if (exponent >= 0)
        return (double)((wide)digits * fives) * power_of_two(exponent);
    int up = __builtin_clzll(digits), down = __builtin_clzll(fives);
    wide dividend = (wide)(digits << up) << 62;
    uint64_t divisor = fives << down, quotient = (uint64_t)(dividend / divisor);
    quotient |= (wide)quotient * divisor != dividend; /* So that just above a tie is no tie. */
    return (double)(int64_t)quotient * power_of_two(down - up - 62 + exponent);
}

static double round_slowly(const char *text, size_t length, char point)
{
    char copy[LONGEST_NUMBER + 1];
    if (length > LONGEST_NUMBER)
        return INFINITY;
    locale_t locale = respell(copy, text, length, point);
    return strtod_l(copy, NULL, locale);
}

const char *number_parse_double(const char *text, char point, double *out)
{
    const char *first = text + (*text == '-' || *text == '+'), *at = first;
    uint64_t digits = 0;
    int64_t exponent = 0;
    for (; is_digit(*at); at++)
        digits = digits * 10 + (uint64_t)(*at - '0');
    ptrdiff_t count = at - first;
    if (*at == point) {
        for (at++; is_digit(*at); at++, exponent--)
            digits = digits * 10 + (uint64_t)(*at - '0');
        count -= exponent;
    }
    if (count == 0)
        return NULL;
    if (*at == 'e' || *at == 'E')
        at = add_exponent(at, &exponent);
    for (const char *zero = first; count > MOST_DIGITS && (*zero == '0' || *zero == point); zero++)
        count -= *zero == '0';
    double value;
    if (count <= MOST_DIGITS && digits <= 1ULL << 53 && exponent >= -EXACT_POWER && exponent <= EXACT_POWER)
        value = exponent < 0 ? (double)(int64_t)digits / powers_of_ten[-exponent]
                             : (double)(int64_t)digits * powers_of_ten[exponent];
    else if (count <= MOST_DIGITS && digits && llabs(exponent) <= MOST_FIVES)
        value = scale_exactly(digits, (int)exponent);
    else if (isinf(value = round_slowly(first, (size_t)(at - first), point)))
        return NULL;
    *out = *text == '-' ? -value : value;
    return at;
}

char *excerpt(char out[EXCERPT_SIZE], const char *text, size_t length)
{
    char plain[EXCERPT_SIZE];
    size_t shown = LS_MIN(length, sizeof plain - 4);
    for (size_t i = 0; i < shown; i++)
        plain[i] = (unsigned char)text[i] < ' ' || text[i] == 0x7f ? '?' : text[i];
    memcpy(plain + shown, "...", 4);
    if (shown == length)
        plain[shown] = '\0';
    text_copy(out, EXCERPT_SIZE, plain);
    return out;
}

ls_status number_refuse(const char *text, size_t length, struct ls_error *err)
{
    char shown[EXCERPT_SIZE], *end = NULL;
    if (length == 0)
        return ls_fail(err, LS_INVALID, "the value is missing");
    double value = strtod(excerpt(shown, text, length), &end);
    if (*end || !(isnan(value) || fabs(value) > FLT_MAX))
        return ls_fail(err, LS_INVALID, "\"%s\" is not a number", shown);
    return ls_fail(err, LS_INVALID, "\"%s\" is not a finite 32-bit number", shown);
}
