/* Buckets and vectors know entities only by number. This tells whether two entity folders number them alike.
 */
#pragma once

#include <stdatomic.h>

#include "worker/graph/schema.h"

/* LS_INVALID unless every entity and dynamic relation of `older` has its place in `newer`, which may have
 * more. Of `schema` only the types' names count. Partitions without names pass. */
LS_MUST_USE ls_status lineage_check(const struct graph_schema *schema, const char *older, const char *newer,
                                    atomic_llong *ticks, struct ls_error *err);
