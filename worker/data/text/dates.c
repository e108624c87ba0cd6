#include "worker/data/text/dates.h"

#include <string.h>
#include <strings.h>

#include "worker/data/number.h"

struct scan {
    const char *at, *end;
};

/* One of a date's three parts. */
struct part {
    int value, digits; /* A month's name has no digits. */
};

static char take(struct scan *scan, const char *choices)
{
    return scan->at < scan->end && *scan->at && strchr(choices, *scan->at) ? *scan->at++ : '\0';
}

static struct part take_digits(struct scan *scan, int most)
{
    struct part part = { 0 };
    for (; scan->at < scan->end && part.digits < most && is_digit(*scan->at); part.digits++)
        part.value = part.value * 10 + (*scan->at++ - '0');
    return part;
}

static struct part take_part(struct scan *scan)
{
    static const char *const months[] = { "january",   "february", "march",    "april",
                                          "may",       "june",     "july",     "august",
                                          "september", "october",  "november", "december" };
    size_t length = 0;
    while (scan->at + length < scan->end && (unsigned)((scan->at[length] | 0x20) - 'a') < 26)
        length++;
    for (size_t month = 0; length >= 3 && month < LS_COUNT(months); month++) {
        if (strncasecmp(months[month], scan->at, length) == 0) {
            scan->at += length;
            return (struct part){ .value = (int)month + 1 };
        }
    }
    return take_digits(scan, 4);
}

static bool count_days(int year, int month, int day, int64_t *out)
{
    static const int before[] = { 0, 31, 59, 90, 120, 151, 181, 212, 243, 273, 304, 334, 365 };
    enum { DAYS_TO_1970 = 719162 };
    bool leap = year % 4 == 0 && (year % 100 != 0 || year % 400 == 0);
    if (year < 1 || month < 1 || month > 12 || day < 1 ||
        day > before[month] - before[month - 1] + (leap && month == 2))
        return false;
    int past = year - 1;
    *out = past * 365 + past / 4 - past / 100 + past / 400 + before[month - 1] + (leap && month > 2) + day -
           1 - DAYS_TO_1970;
    return true;
}

static bool take_day(struct scan *scan, enum date_order order, struct date *out, int64_t *days)
{
    struct part a = take_part(scan);
    char mark = take(scan, "-/. ");
    if (!mark)
        return false;
    struct part b = take_part(scan);
    if (a.digits == 0)
        take(scan, ",");
    if (take(scan, "-/. ") != mark || (mark == ' ' && a.digits && b.digits) || b.digits > 2)
        return false;
    struct part c = take_digits(scan, 4);
    if (a.digits == 4)
        return c.digits <= 2 && count_days(a.value, b.value, c.value, days);
    if (c.digits != 4 || a.digits > 2 || a.digits + b.digits == 0)
        return false;
    if (a.digits == 0 || b.digits == 0) {
        order = a.digits ? DATE_DAY_FIRST : DATE_MONTH_FIRST;
    } else if (order == DATE_ANY_ORDER) {
        order = out->order = b.value > 12                  ? DATE_MONTH_FIRST
                             : a.value > 12 || mark == '.' ? DATE_DAY_FIRST
                                                           : order;
        out->ambiguous = order == DATE_ANY_ORDER && a.value != b.value;
    }
    return order == DATE_DAY_FIRST ? count_days(c.value, b.value, a.value, days)
                                   : count_days(c.value, a.value, b.value, days);
}

static bool take_zone(struct scan *scan, int *minutes)
{
    char sign = take(scan, "Z+-");
    if (!sign || sign == 'Z')
        return true;
    struct part hour = take_digits(scan, 2);
    take(scan, ":");
    struct part minute = take_digits(scan, 2);
    *minutes = (sign == '-' ? -1 : 1) * (hour.value * 60 + minute.value);
    return hour.digits == 2 && hour.value < 24 && minute.value < 60;
}

static bool take_time(struct scan *scan, int64_t *microseconds)
{
    struct part hour = take_digits(scan, 2), second = { 0 }, fraction = { 0 };
    if (!hour.digits || !take(scan, ":"))
        return false;
    struct part minute = take_digits(scan, 2);
    if (take(scan, ":"))
        second = take_digits(scan, 2);
    if (second.digits && take(scan, ".,"))
        fraction = take_digits(scan, DATE_SCALE);
    for (int i = fraction.digits; i < DATE_SCALE; i++)
        fraction.value *= 10;
    if (fraction.digits == DATE_SCALE)
        take_digits(scan, 3);
    take(scan, " ");
    char half = take(scan, "APap");
    if (half && (!take(scan, "Mm") || hour.value > 12))
        return false;
    if (half)
        hour.value = hour.value % 12 + ((half | 0x20) == 'p' ? 12 : 0);
    int zone = 0;
    bool zoned = take_zone(scan, &zone);
    *microseconds =
        ((hour.value * 60 + minute.value - zone) * 60 + second.value) * INT64_C(1000000) + fraction.value;
    return zoned && hour.value < 24 && minute.digits == 2 && minute.value < 60 && second.value <= 60;
}

bool date_parse(struct string text, enum date_order order, struct date *out)
{
    enum { SHORTEST = sizeof "1/1/2000" - 1, LONGEST = 48 };
    struct scan scan = { text.data, text.data + text.length };
    int64_t days = 0;
    *out = (struct date){ 0 };
    if (text.length < SHORTEST || text.length > LONGEST || !take_day(&scan, order, out, &days))
        return false;
    out->has_time = take(&scan, "T ");
    if (out->has_time && !take_time(&scan, &out->microseconds))
        return false;
    out->microseconds += days * DATE_DAY_MICROSECONDS;
    return scan.at == scan.end;
}
