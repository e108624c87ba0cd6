/* Turns edge lists into PyTorch-BigGraph's entity and edge folders, in bounded memory. */
#pragma once

#include "worker/data/table.h"
#include "worker/graph/schema.h"

#define IMPORT_ENTITIES "entities"
#define IMPORT_REPORT "graph.json"
enum { IMPORT_LEAST_BYTES = 1 << 20 };

struct import_list {
    const char *name; /* Of its folder of buckets, such as "train". */
    struct spec_source source;
};

struct import_request {
    /* Its types, partitions and relations. With dynamic relations their names come from the lists. */
    const struct graph_schema *schema;
    const struct import_list *lists; /* The first is the one to train on. */
    size_t list_count;
    const char *folder;   /* Where relative paths start. */
    const cJSON *csv;     /* As spec.data.csv, or NULL. */
    const cJSON *columns; /* Head, relation and tail, or head and tail, by name or index. NULL to detect. */
    const cJSON *weight;  /* A column, or NULL. */
    /* The shares of the first list that go to "validation" and "test" in its place, or 0. */
    double fractions[SPLIT_COUNT];
    /* An entity folder whose names keep their partitions and offsets, so that a model of it fits. New names
     * come after them. May be NULL. */
    const char *entities_from;
    uint64_t seed;
    uint64_t most_bytes; /* Of memory. The result does not depend on it. */
    /* If set, it is told each type's entity count, and returns the number of partitions for the types whose
     * `partitions` is 0. */
    size_t (*choose_partitions)(void *context, const struct graph_schema *schema, const uint64_t *entities);
    void *context;
    atomic_llong *ticks;     /* May be NULL. */
    const atomic_bool *stop; /* Ends the import, with LS_RETRY, once it is true. May be NULL. */
};

/* Makes OUTPUT/entities, OUTPUT/NAME for each list, and OUTPUT/graph.json, which has the config's keys
 * `entities`, `relations` and `dynamic_relations`, and `counts`, as docs/graph-data.md shows. OUTPUT must be
 * absent or empty, and appears whole or not at all. Doubts about the lists are logged. Equal input gives
 * equal files. The caller deletes *report, which is graph.json. */
LS_MUST_USE ls_status graph_import(const struct import_request *request, const char *output, cJSON **report,
                                   struct ls_error *err);
