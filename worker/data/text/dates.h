/* Dates and times as people and programs spell them. */
#pragma once

#include "worker/data/column.h"

enum date_order { DATE_ANY_ORDER, DATE_DAY_FIRST, DATE_MONTH_FIRST };
enum { DATE_SCALE = 6 };
#define DATE_DAY_MICROSECONDS INT64_C(86400000000)

struct date {
    int64_t microseconds; /* Since 1970, in UTC if the text has no zone. */
    bool has_time;
    bool ambiguous;        /* Like 01/02/2024, with no order given. */
    enum date_order order; /* What the text itself proves, as 31/01/2024 does. */
};

bool date_parse(struct string text, enum date_order order, struct date *out);
