/* Edge folders: one HDF5 file for each bucket. Errors name the file, and the edge if one is at fault. */
#pragma once

#include <stdatomic.h>

#include "worker/graph/schema.h"

/* The union of some folders. A bucket without a file is empty. Any thread may read it. */
struct edge_set;

/* `schema` has its counts, and must outlive the set. */
LS_MUST_USE ls_status edge_set_open(const struct graph_schema *schema, const char *const *folders,
                                    size_t count, struct edge_set **out, struct ls_error *err);
void edge_set_close(struct edge_set *set); /* Accepts NULL. */

uint64_t edge_set_total(const struct edge_set *set);
uint64_t edge_set_count(const struct edge_set *set, struct bucket_id bucket);
/* Every offset and relation is checked against the schema. A weight is 1 where the file has none. */
LS_MUST_USE ls_status edge_set_read(struct edge_set *set, struct bucket_id bucket, uint64_t first,
                                    size_t count, struct edge *out, struct ls_error *err);

struct edge_writer;

/* For exactly `count` edges, which may be 0. */
LS_MUST_USE ls_status edge_writer_open(const char *folder, struct bucket_id bucket, uint64_t count,
                                       bool weighted, struct edge_writer **out, struct ls_error *err);
LS_MUST_USE ls_status edge_writer_add(struct edge_writer *writer, const struct edge *edges, size_t count,
                                      struct ls_error *err);
/* Frees the writer whatever happens. */
LS_MUST_USE ls_status edge_writer_finish(struct edge_writer *writer, struct ls_error *err);
/* Makes a folder's finished files durable, which takes far less time for all at once than for each as it is
 * written. `ticks` may be NULL. */
LS_MUST_USE ls_status edge_folder_sync(const char *folder, atomic_llong *ticks, struct ls_error *err);
