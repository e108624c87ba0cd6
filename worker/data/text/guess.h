/* The type of a column, from a sample of its cells or from data.csv. */
#pragma once

#include "worker/data/table.h"
#include "worker/data/text/values.h"

/* Starts as { 0 }. Gaps are not counted. */
struct tally {
    uint32_t numbers, booleans, dates, words;
    uint32_t points, commas; /* Numbers with that decimal mark; for commas, beyond doubt. */
    uint32_t day_first, month_first;
    uint8_t digits; /* A bit for each enum digits among the numbers. */
    bool negative, has_time;
};

void tally_add(struct tally *tally, struct string text);
/* Numbers, truth values and dates. */
uint32_t tally_typed(const struct tally *tally);
struct value_type tally_guess(const struct tally *tally);

/* Refuses what the readers cannot use in data.csv, which may come from the command line, or be NULL. */
LS_MUST_USE ls_status guess_check_settings(const cJSON *settings, struct ls_error *err);
/* The spellings of a gap that are known beforehand, or NULL. */
const cJSON *guess_given_missing(const struct table_request *request);
/* Overrides the guess with what data.csv, which may be NULL, says about the column. */
LS_MUST_USE ls_status guess_overrule(const cJSON *settings, const char *name, struct value_type *type,
                                     struct ls_error *err);

/* Sets all that the type implies. */
void guess_describe(const struct value_type *type, struct field *field);
void guess_free_fields(struct field *fields, size_t count);
