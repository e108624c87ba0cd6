/* Which columns of a table are the label and the features. */
#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "worker/data/csv_table.h"
#include "worker/data/number.h"

const char *const csv_label_names[] = { "label", "target", "class", "y", NULL };

static char *shown_name(char out[EXCERPT_SIZE], const char *name)
{
    return excerpt(out, name, strlen(name));
}

void csv_table_blame(const struct csv_table *table, size_t column, struct ls_error *err)
{
    char shown[EXCERPT_SIZE];
    if (table->names && *table->names[column])
        ls_error_prefix(err, "column %zu (%s)", column, shown_name(shown, table->names[column]));
    else
        ls_error_prefix(err, "column %zu", column);
}

static size_t count_named(const struct csv_table *table, const char *name,
                          int (*compare)(const char *, const char *), size_t *column)
{
    size_t count = 0;
    for (size_t i = 0; table->names && i < table->width; i++)
        if (compare(table->names[i], name) == 0)
            *column = i, count++;
    return count;
}

static ls_status find_name(const struct csv_table *table, const char *name, size_t *column,
                           struct ls_error *err)
{
    char shown[EXCERPT_SIZE];
    size_t count = count_named(table, name, strcmp, column);
    if (count == 0)
        count = count_named(table, name, strcasecmp, column);
    if (count == 1)
        return LS_OK;
    if (count > 1)
        return ls_fail(err, LS_INVALID, "%zu columns are named \"%s\"; give an index", count,
                       shown_name(shown, name));
    if (!table->names)
        return ls_fail(err, LS_INVALID, "no column is named \"%s\", as the file has no header; give an index",
                       shown_name(shown, name));
    struct text names = { 0 };
    for (size_t i = 0; i < LS_MIN(table->width, (size_t)20); i++)
        text_printf(&names, "%s%s", i ? ", " : "", shown_name(shown, table->names[i]));
    ls_error_set(err, "no column is named \"%s\"; the header has %s%s", shown_name(shown, name), names.data,
                 table->width > 20 ? " and more" : "");
    text_free(&names);
    return LS_INVALID;
}

static ls_status assign(struct csv_table *table, const cJSON *choice, int use, struct ls_error *err)
{
    size_t column = 0;
    ls_status rc = LS_OK;
    if (cJSON_IsString(choice))
        rc = find_name(table, choice->valuestring, &column, err);
    else if (choice->valuedouble >= 0 && choice->valuedouble < (double)table->width)
        column = (size_t)choice->valuedouble;
    else
        rc = ls_fail(err, LS_INVALID, "there is no column %.0f; the file has 0 to %zu", choice->valuedouble,
                     table->width - 1);
    if (rc == LS_OK && table->uses[column] != CSV_UNUSED) {
        rc = ls_fail(err, LS_INVALID, table->uses[column] == CSV_LABEL ? "is the label" : "is listed twice");
        csv_table_blame(table, column, err);
    }
    if (rc != LS_OK)
        return ls_wrap(err, rc, use == CSV_LABEL ? "data.label" : "data.features");
    table->uses[column] = use;
    return LS_OK;
}

static ls_status assign_default_label(struct csv_table *table, struct ls_error *err)
{
    size_t column = table->width - 1, count = 0;
    for (const char *const *name = csv_label_names; *name && count == 0; name++)
        count = count_named(table, *name, strcasecmp, &column);
    if (count > 1)
        return ls_fail(err, LS_INVALID, "%zu columns are named \"%s\"; give an index in data.label", count,
                       table->names[column]);
    table->uses[column] = CSV_LABEL;
    return LS_OK;
}

/* pandas and R write their row numbers first, without a name; pandas reads that back as "Unnamed: 0". */
static bool is_row_number(const struct csv_table *table, size_t column)
{
    return table->names &&
           ((column == 0 && !*table->names[0]) || text_starts_with(table->names[column], "Unnamed: 0"));
}

ls_status csv_table_choose(struct csv_table *table, const struct dataset_request *request,
                           struct ls_error *err)
{
    table->uses = memory_new(table->width, sizeof *table->uses);
    for (size_t i = 0; i < table->width; i++)
        table->uses[i] = CSV_UNUSED;
    ls_status rc =
        request->label ? assign(table, request->label, CSV_LABEL, err) : assign_default_label(table, err);
    const cJSON *feature;
    cJSON_ArrayForEach(feature, request->features)
        if (rc == LS_OK)
            rc = assign(table, feature, (int)table->features++, err);
    for (size_t i = 0; rc == LS_OK && !request->features && i < table->width; i++) {
        if (table->uses[i] != CSV_UNUSED || is_row_number(table, i))
            continue;
        if (table->names && !*table->names[i]) {
            ls_error_set(err,
                         "has no name, so the header may not fit the rows; name it, or set data.features");
            csv_table_blame(table, i, err);
            return LS_INVALID;
        }
        table->uses[i] = (int)table->features++;
    }
    if (rc == LS_OK && table->names && !request->label && !*table->names[table->width - 1] &&
        table->uses[table->width - 1] == CSV_LABEL)
        return ls_fail(err, LS_INVALID, "the rows have %zu cells, but the header has fewer names",
                       table->width);
    if (rc == LS_OK && table->features == 0)
        return ls_fail(err, LS_INVALID,
                       "has no column beside the label; cells must be separated by commas, "
                       "semicolons, tabs, bars or spaces");
    return rc;
}
