#include <string.h>

#include <xxhash.h>

#include "worker/data/number.h"
#include "worker/graph/import/edge_list.h"
#include "worker/graph/import/importer.h"
#include "worker/math/hash.h"

struct reading {
    struct importer *importer;
    size_t type, partition; /* Of the old names. */
    size_t list;
    uint64_t edges, hold_out_seed;
    bool holds_out;
    int has_relations; /* -1 until the first edge. */
};

static struct string string_of(const char *text)
{
    return (struct string){ text, strlen(text) };
}

static ls_status add_relation(struct importer *importer, struct string name, struct ls_error *err)
{
    struct name_table *relations = &importer->relations;
    if (importer->schema.dynamic &&
        (name_table_bytes(relations) > importer->relation_bytes || relations->count == INT32_MAX))
        return ls_fail(err, LS_INVALID,
                       "more than %zu relations need more memory; are the columns head, relation and tail? "
                       "--columns or data.features gives another order",
                       relations->count);
    name_table_add(relations, XXH3_64bits(name.data, name.length), name);
    return LS_OK;
}

static ls_status keep_relation(void *context, uint32_t id, struct string name, struct ls_error *err)
{
    struct importer *importer = context;
    ls_status rc = add_relation(importer, name, err);
    if (rc == LS_OK)
        importer->relations.entries[id].value = true;
    return rc;
}

static ls_status keep_entity(void *context, uint32_t offset, struct string name, struct ls_error *err)
{
    struct reading *reading = context;
    struct importer *importer = reading->importer;
    numbering_keep(importer->numbering, reading->type, name, reading->partition, offset);
    importer->schema.types[reading->type].counts[reading->partition]++;
    return workspace_tick_at(&importer->workspace, offset, err);
}

static ls_status read_old_names(struct reading *reading, struct ls_error *err)
{
    struct importer *importer = reading->importer;
    const char *folder = importer->request->entities_from;
    ls_status rc = LS_OK;
    for (reading->type = 0; reading->type < importer->schema.type_count; reading->type++) {
        const struct entity_type *type = &importer->schema.types[reading->type];
        size_t partitions = importer->is_old[reading->type] ? type->partitions : 0;
        for (reading->partition = 0; rc == LS_OK && reading->partition < partitions; reading->partition++)
            rc = entities_visit_names(folder, type->name, reading->partition, keep_entity, reading, err);
    }
    if (rc == LS_OK && folder && importer->schema.dynamic)
        rc = entities_visit_names(folder, NULL, 0, keep_relation, importer, err);
    return rc;
}

static ls_status find_relation(struct reading *reading, struct string name, size_t *out, struct ls_error *err)
{
    struct importer *importer = reading->importer;
    const struct graph_schema *schema = &importer->schema;
    int has_relations = name.data != NULL;
    if (reading->has_relations < 0)
        reading->has_relations = has_relations;
    if (has_relations != reading->has_relations)
        return ls_fail(err, LS_INVALID, "has %s column of relations, unlike the list before it",
                       has_relations ? "a" : "no");
    if (!has_relations && (schema->relation_count > 1 || importer->relations.count > 1))
        return ls_fail(err, LS_INVALID, "has no column of relations, but the graph has %zu relations",
                       importer->relations.count);
    if (!has_relations) {
        *out = 0;
        return importer->relations.count ? LS_OK
                                         : add_relation(importer, string_of(schema->relations->name), err);
    }
    *out = name_table_find(&importer->relations, XXH3_64bits(name.data, name.length), name);
    if (*out < importer->relations.count)
        return LS_OK;
    if (schema->dynamic)
        return add_relation(importer, name, err);
    char shown[EXCERPT_SIZE];
    return ls_fail(err, LS_INVALID, "the relation \"%s\" is none of the %zu that the model declares",
                   excerpt(shown, name.data, name.length), schema->relation_count);
}

/* By the names alone, so that an edge's copies and its reverse go where it goes, and give nothing away. */
static size_t choose_output(const struct reading *reading, uint64_t names_hash)
{
    const struct importer *importer = reading->importer;
    double draw = (double)(hash_mix(reading->hold_out_seed, names_hash) >> 11) * 0x1p-53;
    for (int split = SPLIT_TEST; split > SPLIT_TRAIN; split--)
        if ((draw -= importer->request->fractions[split]) < 0)
            return importer->held_out[split];
    return 0;
}

static ls_status take_edge(void *context, const struct named_edge *edge, struct ls_error *err)
{
    struct reading *reading = context;
    struct importer *importer = reading->importer;
    size_t id = 0, output = reading->list;
    ls_status rc = find_relation(reading, edge->relation, &id, err);
    if (rc != LS_OK)
        return rc;
    const size_t *types = graph_relation(&importer->schema, id)->types;
    struct name_entry *relation = &importer->relations.entries[id];
    uint64_t hashes[SIDE_COUNT];
    for (int side = 0; side < SIDE_COUNT; side++)
        hashes[side] = numbering_hash(importer->numbering, types[side], edge->ends[side]);
    if (output == 0 && reading->holds_out)
        output = choose_output(reading, hashes[SIDE_LHS] + hashes[SIDE_RHS] + relation->hash);
    struct waiting_edge waiting = { .relation = (uint32_t)id, .output = (uint16_t)output };
    for (int side = 0; side < SIDE_COUNT; side++)
        waiting.piles[side] =
            numbering_mention(importer->numbering, types[side], edge->ends[side], hashes[side], output == 0);
    spool_write(&importer->edges, &waiting, sizeof waiting);
    if (importer->request->weight)
        spool_write(&importer->edges, &edge->weight, sizeof edge->weight);
    relation->value |= output == 0;
    importer->outputs[output].edges++;
    return workspace_tick_at(&importer->workspace, reading->edges++, err);
}

static ls_status read_list(struct reading *reading, struct ls_error *err)
{
    struct importer *importer = reading->importer;
    const struct import_request *request = importer->request;
    const struct edge_list list = { .source = request->lists[reading->list].source,
                                    .folder = request->folder,
                                    .csv = request->csv,
                                    .columns = request->columns,
                                    .weight = request->weight,
                                    .one_type = importer->schema.type_count == 1,
                                    .ticks = request->ticks };
    ls_status rc = edge_list_read(&list, take_edge, reading, importer->notes, err);
    if (rc == LS_OK && importer->outputs[0].edges == 0)
        return ls_fail(err, LS_INVALID, "%s: has no edges%s", list.source.path,
                       reading->edges ? " left to train on, once the shares are held out" : "");
    return rc;
}

ls_status importer_read(struct importer *importer, struct ls_error *err)
{
    const struct graph_schema *schema = &importer->schema;
    struct reading reading = { .importer = importer,
                               .hold_out_seed = hash_mix(importer->workspace.seed, HASH_HOLD_OUT),
                               .holds_out = importer->output_count > importer->request->list_count,
                               .has_relations = -1 };
    ls_status rc = read_old_names(&reading, err);
    for (size_t i = 0; rc == LS_OK && !schema->dynamic && i < schema->relation_count; i++)
        rc = add_relation(importer, string_of(schema->relations[i].name), err);
    for (; rc == LS_OK && reading.list < importer->request->list_count; reading.list++)
        rc = read_list(&reading, err);
    spool_seal(&importer->edges);
    return rc;
}
