/* Giulietti's Schubfach method. The C library would need up to three conversions each way for a number, at
 * twenty times the cost. */
#include "worker/data/shortest.h"

#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>

__extension__ typedef unsigned __int128 wide;

enum { LEAST_POWER = -292, GREATEST_POWER = 324, LIMBS = 20 };

/* The leading 128 bits of each power of ten, plus one. */
static wide powers[GREATEST_POWER - LEAST_POWER + 1];

static wide leading_bits(const uint64_t *limbs)
{
    int top = LIMBS - 1;
    while (!limbs[top])
        top--;
    int shift = __builtin_clzll(limbs[top]);
    wide bits = ((wide)limbs[top] << 64 | limbs[top - 1]) << shift;
    return shift ? bits | limbs[top - 2] >> (64 - shift) : bits;
}

static void make_powers(void)
{
    uint64_t rising[LIMBS] = { [2] = 1 }, falling[LIMBS] = { [LIMBS - 1] = 1 };
    for (int power = 0; power <= GREATEST_POWER; power++) {
        powers[power - LEAST_POWER] = leading_bits(rising) + 1;
        if (-power >= LEAST_POWER)
            powers[-power - LEAST_POWER] = leading_bits(falling) + 1;
        wide carry = 0, rest = 0; /* Fives are enough: twos only move the bits. */
        for (int i = 0, j = LIMBS - 1; i < LIMBS; i++, j--) {
            carry = (wide)rising[i] * 5 + (carry >> 64);
            rising[i] = (uint64_t)carry;
            rest = rest % 5 << 64 | falling[j];
            falling[j] = (uint64_t)(rest / 5);
        }
    }
}

/* The product's whole part, made odd if a fraction was dropped. */
static uint64_t scale(wide power, uint64_t factor)
{
    wide product = (power >> 64) * factor + ((wide)(uint64_t)power * factor >> 64);
    return (uint64_t)(product >> 64) | ((uint64_t)product > 1);
}

struct decimal {
    uint64_t digits;
    int exponent;
};

/* For significand * 2^exponent. `lopsided` says that the next number below is half as far as that above. */
static struct decimal find_digits(uint64_t significand, int exponent, bool lopsided)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, make_powers);
    int tens = (exponent * 1262611 - (lopsided ? 524031 : 0)) >> 22; /* log10 of the interval's width. */
    int shift = exponent + (-tens * 1741647 >> 19) + 1;
    wide power = powers[-tens - LEAST_POWER];
    /* In quarters of 10^tens: the number, and the ends of what rounds to it. */
    uint64_t middle = scale(power, 4 * significand << shift), odd = significand & 1;
    uint64_t low = scale(power, (4 * significand - 2 + lopsided) << shift) + odd;
    uint64_t high = scale(power, (4 * significand + 2) << shift) - odd;
    uint64_t fine = middle / 4, coarse = fine / 10;
    bool below = low <= 40 * coarse, above = 40 * coarse + 40 <= high;
    if (coarse > 0 && below != above)
        return (struct decimal){ coarse + above, tens + 1 };
    below = low <= 4 * fine;
    above = 4 * fine + 4 <= high;
    if (below == above)
        above = middle > 4 * fine + 2 || (middle == 4 * fine + 2 && fine & 1);
    return (struct decimal){ fine + above, tens };
}

static char *put_exponent(char *at, int exponent)
{
    int size = exponent < 0 ? -exponent : exponent;
    *at++ = 'e';
    *at++ = exponent < 0 ? '-' : '+';
    if (size >= 100)
        *at++ = (char)('0' + size / 100);
    *at++ = (char)('0' + size / 10 % 10);
    *at++ = (char)('0' + size % 10);
    return at;
}

static char *lay_out(char *at, struct decimal number)
{
    char padded[48], *end = padded + 28, *first = end;
    memset(padded, '0', sizeof padded);
    for (; number.digits && number.digits % 10 == 0; number.digits /= 10)
        number.exponent++;
    do
        *--first = (char)('0' + number.digits % 10);
    while (number.digits /= 10);
    int whole = (int)(end - first) + number.exponent;
    bool plain = whole > -4 && whole <= 16;
    char *point = first + (plain ? whole : 1);
    if (point <= first)
        first = point - 1;
    if (plain && point >= end)
        end = point + 1;
    at = mempcpy(at, first, (size_t)(point - first));
    if (point < end) {
        *at++ = '.';
        at = mempcpy(at, point, (size_t)(end - point));
    }
    return plain ? at : put_exponent(at, whole - 1);
}

static size_t print(char *out, uint64_t bits, int fraction_bits, int exponent_bits)
{
    uint64_t unit = 1ULL << fraction_bits, fraction = bits & (unit - 1);
    int biased = (int)(bits >> fraction_bits) & ((1 << exponent_bits) - 1);
    int least = 2 - (1 << (exponent_bits - 1)) - fraction_bits;
    struct decimal number = { 0 };
    if (biased)
        number = find_digits(unit | fraction, least + biased - 1, !fraction && biased > 1);
    else if (fraction)
        number = find_digits(fraction, least, false);
    *out = '-';
    return (size_t)(lay_out(out + (bits >> (fraction_bits + exponent_bits)), number) - out);
}

size_t shortest_double(char out[SHORTEST_SIZE], double value)
{
    uint64_t bits;
    memcpy(&bits, &value, sizeof bits);
    return print(out, bits, 52, 11);
}

size_t shortest_float(char out[SHORTEST_SIZE], float value)
{
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    return print(out, bits, 23, 8);
}
