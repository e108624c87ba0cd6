/* An entity folder: each partition's count and names, and those of dynamic relations. */
#pragma once

#include "worker/data/column.h"
#include "worker/graph/schema.h"

/* Fills in the counts and relation_ids, and lays the schema out. */
LS_MUST_USE ls_status entities_read_counts(struct graph_schema *schema, const char *folder,
                                           struct ls_error *err);

/* Names of one partition, in bounded memory. With `type` NULL they are the dynamic relations'. A name lasts
 * for the call. */
typedef ls_status name_visitor(void *context, uint32_t offset, struct string name, struct ls_error *err);
LS_MUST_USE ls_status entities_visit_names(const char *folder, const char *type, size_t partition,
                                           name_visitor *visit, void *context, struct ls_error *err);

struct name_writer;

LS_MUST_USE ls_status name_writer_open(const char *folder, const char *type, size_t partition,
                                       struct name_writer **out, struct ls_error *err);
/* `name` is UTF-8. A failure shows at the end. */
void name_writer_add(struct name_writer *writer, struct string name);
/* Writes the count too, and frees the writer whatever happens. */
LS_MUST_USE ls_status name_writer_finish(struct name_writer *writer, struct ls_error *err);
