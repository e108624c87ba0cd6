/* An entity folder: each partition's count and names, and those of dynamic relations. */
#pragma once

#include "worker/data/column.h"
#include "worker/graph/schema.h"

enum { GRAPH_MOST_NAME_BYTES = 1 << 20 };

/* 0 if the folder does not have the type. */
size_t entities_count_partitions(const char *folder, const char *type);
/* Fills in the counts, relation_ids and the partitions that are 0, and lays the schema out. */
LS_MUST_USE ls_status entities_read_counts(struct graph_schema *schema, const char *folder,
                                           struct ls_error *err);

/* Names of one partition, in bounded memory. With `type` NULL they are the dynamic relations'. A name lasts
 * for the call. Offsets stay below the count, and another number of names is an error. */
typedef ls_status name_visitor(void *context, uint32_t offset, struct string name, struct ls_error *err);
LS_MUST_USE ls_status entities_visit_names(const char *folder, const char *type, size_t partition,
                                           name_visitor *visit, void *context, struct ls_error *err);

/* PyTorch-BigGraph trains with the counts alone. */
bool entities_have_names(const char *folder, const char *type, size_t partition);

struct name_writer;

LS_MUST_USE ls_status name_writer_open(const char *folder, const char *type, size_t partition,
                                       struct name_writer **out, struct ls_error *err);
/* `name` is UTF-8. A failure shows at the end. */
void name_writer_add(struct name_writer *writer, struct string name);
/* Frees the writer whatever happens. Relations that are not dynamic have their names there too, which
 * PyTorch-BigGraph's export reads, but are not `counted` in a file. */
LS_MUST_USE ls_status name_writer_finish(struct name_writer *writer, bool counted, struct ls_error *err);

/* A text file of one number, as counts and versions are kept. */
LS_MUST_USE ls_status graph_number_read(const char *path, int64_t most, int64_t *out, struct ls_error *err);
LS_MUST_USE ls_status graph_number_write(const char *path, int64_t number, struct ls_error *err);
