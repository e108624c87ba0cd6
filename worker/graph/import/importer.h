/* What the files of an import share. It reads the lists (import_read.c), numbers the names, and writes them
 * and the edges (import_write.c). */
#pragma once

#include "worker/graph/import/buckets.h"
#include "worker/graph/import/import.h"
#include "worker/graph/import/name_table.h"
#include "worker/graph/import/numbering.h"

/* An edge whose ends wait for their numbers. In a weighted graph, a float follows it. */
struct waiting_edge {
    uint32_t relation;
    uint8_t piles[SIDE_COUNT];
    uint16_t output;
};

struct import_output {
    const char *name;
    uint64_t edges, unseen_edges; /* The latter have an end that no edge to train on has. */
};

struct importer {
    const struct import_request *request;
    struct graph_schema schema; /* Its counts are the old names' until the new ones are written. */
    struct workspace workspace;
    struct import_output outputs[BUCKETS_MOST_FOLDERS]; /* The lists, then the held-out shares. */
    size_t output_count;
    size_t held_out[SPLIT_COUNT]; /* The output of each share. */
    bool is_old[GRAPH_MOST_TYPES];

    struct numbering *numbering;
    struct name_table relations; /* By id. Its values say whether training has one. */
    uint64_t relation_bytes;     /* What that may take. */
    struct spool_file edge_file;
    struct spool edges;
    cJSON *notes;
};

LS_MUST_USE ls_status importer_read(struct importer *importer, struct ls_error *err);
/* Once the names are resolved and the schema is laid out. Closes the numbering. */
LS_MUST_USE ls_status importer_write(struct importer *importer, const char *folder, struct ls_error *err);
