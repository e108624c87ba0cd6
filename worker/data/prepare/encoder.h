/* Applies a plan to a table's rows. Columns are found by name, and those that the plan does not use may be
 * missing, the label among them. Many threads may use an encoder at once. */
#pragma once

#include "worker/data/builder.h"
#include "worker/data/prepare/plan.h"
#include "worker/data/table.h"

struct encoder;

/* `plan` must outlive it. LS_INVALID names a column that is missing or of another type. */
LS_MUST_USE ls_status encoder_new(const struct plan *plan, const struct table_schema *schema,
                                  struct encoder **out, struct ls_error *err);
void encoder_free(struct encoder *encoder); /* Accepts NULL. */

/* What a cursor must be asked for first. Picks of the caller's own may follow. */
const struct table_pick *encoder_picks(const struct encoder *encoder, size_t *count);

/* Some rows of a cursor's last read. */
struct selection {
    const struct table_cursor *cursor; /* For naming the place of an error. */
    const struct column *columns;
    const uint32_t *rows; /* [count], rising; or NULL for [first, first + count). */
    size_t first, count;
};

static inline size_t selection_row(const struct selection *selection, size_t i)
{
    return selection->rows ? selection->rows[i] : selection->first + i;
}

/* Adds to counts[i] the values of the plan's column i that are none of its categories. */
void encoder_count_unknown(const struct encoder *encoder, const struct selection *selection,
                           uint64_t *counts);
/* Logs the counts that are a sign of trouble among so many rows. `origin` says which rows they are. */
void encoder_warn_of_unknown(const struct plan *plan, const uint64_t *counts, uint64_t rows,
                             const char *origin);

/* Appends the rows' features to `out`, which may be { 0 }, and leaves their labels unset. */
LS_MUST_USE ls_status encoder_append(const struct encoder *encoder, const struct selection *selection,
                                     struct builder *out, struct ls_error *err);
