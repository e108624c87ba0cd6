/* Which columns of a table make an edge. Errors do not name the file. */
#pragma once

#include "worker/graph/import/edge_list.h"

/* The first two are the sides. */
enum edge_role { ROLE_HEAD, ROLE_TAIL, ROLE_RELATION, ROLE_WEIGHT, ROLE_COUNT, ROLE_OTHER, ROLE_UNKNOWN };
extern const char *const edge_role_names[ROLE_COUNT];

struct edge_columns {
    size_t width;
    ptrdiff_t at[ROLE_COUNT]; /* -1 for a relation or a weight that is absent. */
};

/* What a column of this name usually holds. *weak, which may be NULL, is set if small graphs also call their
 * entities so. */
enum edge_role edge_role_of(struct string name, bool *weak);
/* Whether the list asks for a column by this name. */
bool edge_columns_mention(const struct edge_list *list, struct string name);

/* `names` is NULL for a table without them. */
LS_MUST_USE ls_status edge_columns_choose(const struct edge_list *list, const struct string *names,
                                          size_t width, struct edge_columns *out, struct ls_error *err);
/* Remarks on named columns that are passed over without having been left out, and on ends of two kinds. */
void edge_columns_note(const struct edge_list *list, const struct edge_columns *columns,
                       const struct string *names, const char *path, cJSON *notes);

/* Refuses empty and overlong names. */
LS_MUST_USE ls_status edge_check_names(const struct edge_list *list, const struct named_edge *edge,
                                       struct ls_error *err);
LS_MUST_USE ls_status edge_set_weight(struct named_edge *edge, double weight, struct ls_error *err);
/* Some byte that is no part of a number must follow the text. `point` is the decimal mark, or 0 for either.
 */
LS_MUST_USE ls_status edge_parse_weight(struct named_edge *edge, struct string text, char point,
                                        struct ls_error *err);

/* `notes` may be NULL, and takes only so many. */
void edge_note(cJSON *notes, const char *format, ...) LS_PRINTF(2);

static inline bool string_equal(struct string a, struct string b)
{
    return a.length == b.length && __builtin_memcmp(a.data, b.data, a.length) == 0;
}
