/* Stored cells of any type as doubles or as spellings, and columns by name. */
#pragma once

#include "worker/data/prepare/encoder.h"

/* How many cells are converted at a time: few enough for the first-level cache. */
enum { CELL_BLOCK = 256 };

enum plan_type field_type(const struct field *field);
/* What one stored unit is as a number: a day in seconds, say. */
double field_unit(const struct field *field);

/* `choice` is a name or an index. A name that no column has exactly may differ in case. */
LS_MUST_USE ls_status schema_find(const struct table_schema *schema, const cJSON *choice, size_t *field,
                                  struct ls_error *err);
LS_MUST_USE ls_status schema_find_name(const struct table_schema *schema, const char *name, size_t *field,
                                       struct ls_error *err);
/* The column that a plan knows by this name and index. */
LS_MUST_USE ls_status schema_match(const struct table_schema *schema, const struct plan *plan,
                                   const char *name, size_t index, size_t *field, struct ls_error *err);

/* At most CELL_BLOCK rows of `selection`, from its `begin`th on. */
struct selection selection_block(const struct selection *selection, size_t begin);
/* Puts the place of the selection's `i`th row, and the column, before the error. Always LS_INVALID. */
LS_MUST_USE ls_status selection_blame(const struct selection *selection, size_t i, const char *name,
                                      struct ls_error *err);

/* A gap becomes NaN. Text that is no number is an error. */
LS_MUST_USE ls_status cells_numbers(const struct selection *block, size_t pick, double *out,
                                    struct ls_error *err);
/* Likewise for `count` elements, from `begin` on, of the list in the selection's `i`th row. */
LS_MUST_USE ls_status cells_elements(const struct selection *selection, size_t pick, size_t i, size_t begin,
                                     size_t count, double *out, struct ls_error *err);
/* Refuses a list of another width. A gap passes. */
LS_MUST_USE ls_status cells_check_width(const struct selection *selection, size_t pick,
                                        const struct plan_column *planned, struct ls_error *err);
/* sign(x) * ln(1 + |x|) */
void cells_take_logs(double *values, size_t count);

/* NaN is a gap too. */
bool cell_is_gap(const struct column *column, size_t row);
/* For a cell that is no gap. The result may point into `room`. */
struct string cell_spelling(const struct column *column, size_t row, char room[TEXT_NUMBER_SIZE]);
/* A decimal number, true or false. */
bool spelling_to_number(struct string spelling, double *out);
