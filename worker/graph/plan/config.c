#include "worker/graph/plan/config.h"

#include <stdlib.h>

#include "base/files.h"
#include "worker/graph/files/entities.h"
#include "worker/graph/plan/fields.h"
#include "worker/graph/plan/folders.h"

enum { MOST_NEGATIVES = 1 << 20 };
static const double usual_rate = 0.01; /* PyTorch-BigGraph's. */
static const char *const loss_names[GRAPH_LOSS_COUNT] = { "ranking", "logistic", "softmax" };

static bool has_dynamic_names(const char *entities)
{
    char *path = path_resolve(entities, "dynamic_rel_count.txt");
    bool present = file_exists(path);
    free(path);
    return present;
}

/* The config that tells the types and relations where the manifest does not, or NULL. */
static const cJSON *stored_structure(const struct config_sources *from)
{
    return from->description ? from->description : from->earlier;
}

static ls_status decide_dynamic(const struct config_sources *from, bool *dynamic, struct ls_error *err)
{
    const cJSON *model = from->spec->model.graph.fields, *stored = stored_structure(from);
    bool found = from->entities ? has_dynamic_names(from->entities) : true;
    found = stored ? json_bool(stored, "dynamic_relations", false) : found;
    *dynamic = json_bool(model, "dynamicRelations", found && !json_get(model, "relations"));
    if (from->description && *dynamic != found)
        return ls_fail(err, LS_INVALID, "the graph was imported %s; %s, or import it again with --config",
                       found ? "with dynamic relations" : "with a list of relations",
                       found ? "leave out relations and dynamicRelations" : "leave out dynamicRelations");
    return LS_OK;
}

/* One entry, between entities of the only type there is. */
static ls_status make_sole_relation(const struct config_sources *from, cJSON **relations,
                                    struct ls_error *err)
{
    const cJSON *named = json_get(from->spec->model.graph.fields, "entities");
    cJSON *types = from->entities && !named ? graph_entity_types(from->entities) : cJSON_CreateArray();
    const char *type = named          ? json_string(named->child, "name", "")
                       : types->child ? types->child->valuestring
                                      : "all";
    *relations = cJSON_CreateArray();
    cJSON *entry = json_append_object(*relations);
    json_set_string(entry, "name", "all_edges");
    json_set_string(entry, "lhs", type);
    json_set_string(entry, "rhs", type);
    int count = cJSON_GetArraySize(types);
    cJSON_Delete(types);
    if (count > 1)
        return ls_fail(err, LS_INVALID,
                       "%s has %d types of entities, so `relations` must say which each relation joins; "
                       "`lockstep graph convert` takes them from PyTorch-BigGraph's config",
                       from->entities, count);
    return LS_OK;
}

/* An import's config has a say in how the edges are numbered, and none in the model. */
static void add_relation(cJSON *relations, const cJSON *entry, bool in_manifest,
                         const struct config_sources *from)
{
    const cJSON *model = from->spec->model.graph.fields, *own = in_manifest ? entry : NULL;
    const cJSON *earlier =
        cJSON_GetArrayItem(json_get(from->earlier, "relations"), cJSON_GetArraySize(relations));
    cJSON *relation = json_append_object(relations);
    json_set_string(relation, "name", json_string(entry, "name", NULL));
    for (int side = 0; side < SIDE_COUNT; side++)
        json_set_string(relation, graph_side_names[side], json_string(entry, graph_side_names[side], NULL));
    const char *op = json_string(model, "operator", json_string(earlier, "operator", "none"));
    json_set_string(relation, "operator", json_string(own, "operator", op));
    json_set_number(relation, "weight", json_number(own, "weight", json_number(earlier, "weight", 1)));
    bool all = json_bool(model, "allNegatives", json_bool(earlier, "all_negs", false));
    json_set_bool(relation, "all_negs", json_bool(own, "allNegatives", all));
}

/* Buckets hold relations by number, so another order would train each on another's edges. */
static ls_status check_numbering(const cJSON *relations, const cJSON *imported, struct ls_error *err)
{
    static const char *const keys[] = { "lhs", "rhs", "name" };
    const cJSON *own = relations->child, *entry = cJSON_GetArrayItem(json_get(imported, "relations"), 0);
    size_t compared = json_bool(imported, "dynamic_relations", false) ? SIDE_COUNT : LS_COUNT(keys);
    for (int i = 0; entry; i++, own = own->next, entry = entry->next) {
        if (!own)
            return ls_fail(err, LS_INVALID, "relations lacks \"%.200s\", which the graph was imported with",
                           json_string(entry, "name", ""));
        for (size_t k = 0; k < compared; k++)
            if (!text_equal(json_string(own, keys[k], ""), json_string(entry, keys[k], "")))
                return ls_fail(err, LS_INVALID,
                               "relations[%d].%s is \"%.200s\", but the graph was imported with \"%.200s\" "
                               "there; leave out relations, or list them as its graph.json does",
                               i, keys[k], json_string(own, keys[k], ""), json_string(entry, keys[k], ""));
    }
    return LS_OK;
}

static ls_status add_relations(cJSON *config, const struct config_sources *from, struct ls_error *err)
{
    const cJSON *given = json_get(from->spec->model.graph.fields, "relations");
    const cJSON *entry, *entries = given ? given : json_get(stored_structure(from), "relations");
    cJSON *sole = NULL, *relations = json_set(config, "relations", cJSON_CreateArray());
    ls_status rc = entries ? LS_OK : make_sole_relation(from, &sole, err);
    entries = entries ? entries : sole;
    cJSON_ArrayForEach(entry, entries)
        add_relation(relations, entry, given != NULL, from);
    cJSON_Delete(sole);
    return rc == LS_OK && given ? check_numbering(relations, from->description, err) : rc;
}

static void add_type(cJSON *types, const char *name, size_t partitions)
{
    if (json_member(types, name))
        return;
    cJSON *type = json_set_member(types, name, cJSON_CreateObject());
    if (partitions)
        json_set_number(type, "num_partitions", (double)partitions);
}

/* Beside partitioned types, stored ones may be whole. */
static size_t wanted_partitions(const struct config_sources *from, const char *name)
{
    size_t most = 0, wanted = from->spec->model.graph.partitions;
    if (!from->entities || !wanted)
        return wanted;
    cJSON *type, *types = graph_entity_types(from->entities);
    cJSON_ArrayForEach(type, types)
        most = LS_MAX(most, entities_count_partitions(from->entities, type->valuestring));
    cJSON_Delete(types);
    return most > 1 && entities_count_partitions(from->entities, name) == 1 ? 1 : wanted;
}

static void add_types(cJSON *config, const struct config_sources *from)
{
    const cJSON *entry, *named = json_get(from->spec->model.graph.fields, "entities");
    cJSON *types = json_set(config, "entities", cJSON_CreateObject());
    cJSON_ArrayForEach(entry, named) {
        const char *name = json_string(entry, "name", "");
        add_type(types, name, json_bool(entry, "partitioned", true) ? wanted_partitions(from, name) : 1);
    }
    for (entry = named ? NULL : json_get(config, "relations")->child; entry; entry = entry->next)
        for (int side = 0; side < SIDE_COUNT; side++) {
            const char *name = json_string(entry, graph_side_names[side], "");
            add_type(types, name, wanted_partitions(from, name));
        }
}

/* The spec lacks a rate only if there is an earlier config. */
static void add_rates(cJSON *config, const struct spec_optimizer *optimizer, const cJSON *earlier)
{
    double earlier_rate = json_number(earlier, "lr", usual_rate);
    double share = earlier_rate > 0 ? json_number(earlier, "relation_lr", earlier_rate) / earlier_rate : 1;
    double rate = optimizer->learning_rate > 0 ? optimizer->learning_rate
                  : earlier_rate > 0           ? earlier_rate
                                               : usual_rate;
    json_set_number(config, "lr", rate);
    json_set_number(config, "relation_lr",
                    optimizer->relation_rate >= 0 ? optimizer->relation_rate : rate * share);
}

static void add_settings(cJSON *config, const struct config_sources *from)
{
    const struct run_spec *spec = from->spec;
    const cJSON *model = spec->model.graph.fields;
    for (const struct graph_field *it = graph_fields; it < graph_fields + GRAPH_FIELD_COUNT; it++) {
        const cJSON *given = json_get(model, it->field);
        cJSON *value = given ? json_copy(given) : graph_field_value(it, from->earlier);
        if (value)
            json_set(config, it->key, value);
    }
    if (json_get(model, "margin"))
        json_set_string(config, "loss_fn", loss_names[GRAPH_LOSS_RANKING]);
    add_rates(config, &spec->optimizer, from->earlier);
    json_set_number(config, "batch_size", (double)spec->batch_size);
    json_set_number(config, "eval_fraction", 0);
}

ls_status graph_config_make(const struct config_sources *sources, cJSON **out, struct ls_error *err)
{
    bool dynamic;
    cJSON *config = *out = cJSON_CreateObject();
    ls_status rc = decide_dynamic(sources, &dynamic, err);
    if (rc == LS_OK)
        rc = add_relations(config, sources, err);
    if (rc != LS_OK)
        return rc;
    add_types(config, sources);
    json_set_bool(config, "dynamic_relations", dynamic);
    add_settings(config, sources);
    return LS_OK;
}

static ls_status read_settings(const cJSON *config, struct learner_settings *settings, struct ls_error *err)
{
    const char *name = json_string(config, "loss_fn", "");
    int64_t batch = json_integer(config, "num_batch_negs", -1),
            uniform = json_integer(config, "num_uniform_negs", -1);
    *settings = (struct learner_settings){
        .margin = (float)json_number(config, "margin", 0),
        .regularization = (float)json_number(config, "regularization_coef", 0),
        .batch_negatives = (size_t)batch,
        .uniform_negatives = (size_t)uniform,
        .most_edges = (size_t)json_integer(config, "batch_size", 0),
    };
    while (settings->loss < GRAPH_LOSS_COUNT && !text_equal(name, loss_names[settings->loss]))
        settings->loss++;
    if (settings->loss == GRAPH_LOSS_COUNT)
        return ls_fail(err, LS_INVALID, "set loss, since the checkpoint's \"%.200s\" is unknown", name);
    if (LS_MIN(batch, uniform) < 0 || LS_MAX(batch, uniform) > MOST_NEGATIVES)
        return ls_fail(err, LS_INVALID,
                       "set batchNegatives and uniformNegatives, since the checkpoint's are out of range");
    return LS_OK;
}

static ls_status check_relation(const struct relation *relation, const struct learner_settings *settings,
                                struct ls_error *err)
{
    if (!relation->all_negatives && !settings->batch_negatives && !settings->uniform_negatives)
        return ls_fail(
            err, LS_INVALID,
            "its edges are compared with nothing; set batchNegatives, uniformNegatives or allNegatives");
    if (settings->regularization > 0 && (relation->op == OPERATOR_LINEAR || relation->op == OPERATOR_AFFINE))
        return ls_fail(err, LS_INVALID, "N3 is not defined for the matrices of %s; set regularization to 0",
                       graph_operator_names[relation->op]);
    return LS_OK;
}

ls_status graph_config_read(const cJSON *config, struct graph_schema *schema,
                            struct learner_settings *settings, struct ls_error *err)
{
    ls_status rc = graph_schema_read(schema, config, err);
    if (rc == LS_OK)
        rc = read_settings(config, settings, err);
    for (size_t i = 0; rc == LS_OK && i < schema->relation_count; i++)
        if ((rc = check_relation(&schema->relations[i], settings, err)) != LS_OK)
            ls_error_prefix(err, "relation \"%.200s\"", schema->relations[i].name);
    return rc;
}
