#include <stdlib.h>

#include "base/files.h"
#include "base/memory.h"
#include "worker/graph/import/importer.h"
#include "worker/math/hash.h"

/* New names are dealt round the partitions, going on where the old ones stopped. */
struct dealer {
    size_t partitions, first;
    const uint32_t *old_counts;
};

static struct dealer dealer_of(const struct importer *importer, size_t type)
{
    const struct entity_type *entry = &importer->schema.types[type];
    return (struct dealer){ entry->partitions,
                            numbering_tally(importer->numbering, type).old % entry->partitions,
                            entry->counts };
}

/* Makes `rank` an offset. */
static inline struct place deal(const struct dealer *dealer, struct place place)
{
    if (!place.is_old) {
        uint64_t round = place.rank / dealer->partitions;
        place.partition = place.rank - round * dealer->partitions + dealer->first;
        place.partition -= place.partition < dealer->partitions ? 0 : dealer->partitions;
        place.rank = dealer->old_counts[place.partition] + round;
    }
    return place;
}

struct name_files {
    const struct workspace *workspace;
    struct dealer dealer;
    struct name_writer *writers[GRAPH_MOST_PARTITIONS];
    size_t count;
};

static ls_status add_old_name(void *context, uint32_t offset, struct string name, struct ls_error *err)
{
    struct name_files *files = context;
    name_writer_add(files->writers[files->count - 1], name);
    return workspace_tick_at(files->workspace, offset, err);
}

static void add_new_name(void *context, uint64_t rank, struct string name)
{
    struct name_files *files = context;
    name_writer_add(files->writers[deal(&files->dealer, (struct place){ .rank = rank }).partition], name);
}

static ls_status write_type(struct importer *importer, size_t type, const char *folder, struct ls_error *err)
{
    const char *name = importer->schema.types[type].name;
    struct name_files files = { &importer->workspace, dealer_of(importer, type), .count = 0 };
    ls_status rc = LS_OK;
    for (size_t i = 0; rc == LS_OK && i < files.dealer.partitions; i++) {
        rc = name_writer_open(folder, name, i, &files.writers[i], err);
        files.count += rc == LS_OK;
        if (rc == LS_OK && importer->is_old[type])
            rc = entities_visit_names(importer->request->entities_from, name, i, add_old_name, &files, err);
    }
    if (rc == LS_OK)
        rc = numbering_visit(importer->numbering, type, add_new_name, &files, err);
    for (size_t i = 0; i < files.count; i++) {
        struct ls_error later;
        ls_status finished = name_writer_finish(files.writers[i], true, rc == LS_OK ? err : &later);
        rc = rc == LS_OK ? finished : rc;
    }
    return rc;
}

static ls_status write_relations(const struct importer *importer, const char *folder, struct ls_error *err)
{
    const struct name_table *relations = &importer->relations;
    struct name_writer *writer = NULL;
    ls_status rc = name_writer_open(folder, NULL, 0, &writer, err);
    if (rc != LS_OK)
        return rc;
    for (size_t id = 0; id < relations->count; id++)
        name_writer_add(writer, name_table_name(relations, id));
    return name_writer_finish(writer, importer->schema.dynamic, err);
}

static ls_status write_names(struct importer *importer, const char *output, struct ls_error *err)
{
    char *folder = path_resolve(output, IMPORT_ENTITIES);
    ls_status rc = folder_make(folder, 0777, err);
    for (size_t type = 0; rc == LS_OK && type < importer->schema.type_count; type++)
        rc = write_type(importer, type, folder, err);
    if (rc == LS_OK)
        rc = write_relations(importer, folder, err);
    free(folder);
    return rc;
}

static ls_status fill_buckets(struct importer *importer, struct buckets *buckets, struct ls_error *err)
{
    const struct graph_schema *schema = &importer->schema;
    struct dealer dealers[GRAPH_MOST_TYPES];
    for (size_t type = 0; type < schema->type_count; type++)
        dealers[type] = dealer_of(importer, type);
    uint64_t seed = hash_mix(importer->workspace.seed, HASH_LANES);
    struct spool_reader reader = spool_reader_open(&importer->edges, true);
    ls_status rc = LS_OK;
    for (uint64_t i = 0; rc == LS_OK && spool_has_more(&reader); i++) {
        struct waiting_edge waiting;
        spool_read(&reader, &waiting, sizeof waiting);
        struct edge edge = { .relation = waiting.relation, .weight = 1 };
        if (importer->request->weight)
            spool_read(&reader, &edge.weight, sizeof edge.weight);
        struct bucket_id bucket;
        bool unseen = false;
        for (int side = 0; side < SIDE_COUNT; side++) {
            const struct dealer *dealer = &dealers[graph_relation(schema, edge.relation)->types[side]];
            struct place place = deal(dealer, numbering_answer(importer->numbering, waiting.piles[side]));
            edge.ends[side] = (uint32_t)place.rank;
            bucket.sides[side] = dealer->partitions == schema->grid[side]
                                     ? place.partition
                                     : hash_mix(seed, SIDE_COUNT * i + side) % schema->grid[side];
            unseen |= place.unseen;
        }
        importer->outputs[waiting.output].unseen_edges += unseen;
        buckets_add(buckets, waiting.output, bucket, &edge);
        rc = workspace_tick_at(&importer->workspace, i, err);
    }
    spool_reader_close(&reader);
    return rc;
}

ls_status importer_write(struct importer *importer, const char *folder, struct ls_error *err)
{
    struct buckets *buckets =
        buckets_open(&importer->workspace, importer->output_count, importer->schema.grid);
    ls_status rc = write_names(importer, folder, err);
    if (rc == LS_OK)
        rc = fill_buckets(importer, buckets, err);
    numbering_close(importer->numbering); /* Its disk and memory serve the shuffle. */
    importer->numbering = NULL;
    spool_file_close(&importer->edge_file);
    char *folders[BUCKETS_MOST_FOLDERS] = { 0 };
    for (size_t i = 0; rc == LS_OK && i < importer->output_count; i++)
        rc = folder_make(folders[i] = path_resolve(folder, importer->outputs[i].name), 0777, err);
    if (rc == LS_OK)
        rc = buckets_write(buckets, folders, importer->request->weight != NULL, err);
    for (size_t i = 0; i < importer->output_count; i++)
        free(folders[i]);
    buckets_close(buckets);
    return rc;
}
