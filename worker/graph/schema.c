#include "worker/graph/schema.h"

#include <float.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "worker/data/shortest.h"

enum { MOST_TYPE_NAME_BYTES = 128 };
static const size_t most_shared = (size_t)1 << 36;

const char *const graph_operator_names[OPERATOR_COUNT] = { "none",     "translation",
                                                           "diagonal", "complex_diagonal",
                                                           "linear",   "affine" };
const char *const graph_comparator_names[COMPARATOR_COUNT] = { "dot", "cos", "l2", "squared_l2" };
const char *const graph_side_names[SIDE_COUNT] = { "lhs", "rhs" };

/* The readers of one key leave *out alone if it is absent, as a null is. */
static const cJSON *setting(const cJSON *object, const char *key)
{
    const cJSON *value = json_member(object, key);
    return cJSON_IsNull(value) ? NULL : value;
}

static ls_status read_flag(const cJSON *object, const char *key, bool *out, struct ls_error *err)
{
    const cJSON *value = setting(object, key);
    if (value && !cJSON_IsBool(value))
        return ls_fail(err, LS_INVALID, "%s must be true or false", key);
    *out = value ? cJSON_IsTrue(value) : *out;
    return LS_OK;
}

static ls_status read_count(const cJSON *object, const char *key, size_t most, size_t *out,
                            struct ls_error *err)
{
    const cJSON *value = setting(object, key);
    if (!value)
        return LS_OK;
    double number = cJSON_GetNumberValue(value);
    if (!(number >= 1 && number <= (double)most && number == floor(number)))
        return ls_fail(err, LS_INVALID, "%s must be a whole number from 1 to %zu", key, most);
    *out = (size_t)number;
    return LS_OK;
}

static ls_status read_positive(const cJSON *object, const char *key, float *out, struct ls_error *err)
{
    const cJSON *value = setting(object, key);
    if (!value)
        return LS_OK;
    double number = cJSON_GetNumberValue(value);
    if (!(number >= FLT_MIN && number <= FLT_MAX))
        return ls_fail(err, LS_INVALID, "%s must be a positive number", key);
    *out = (float)number;
    return LS_OK;
}

static ls_status read_choice(const cJSON *object, const char *key, const char *const *names, size_t count,
                             size_t *out, struct ls_error *err)
{
    const cJSON *value = setting(object, key);
    struct text known = { 0 };
    size_t i = 0;
    for (; value && i < count && !text_equal(cJSON_GetStringValue(value), names[i]); i++)
        text_printf(&known, "%s%s", i ? ", " : "", names[i]);
    ls_status rc = i == count ? ls_fail(err, LS_INVALID, "%s must be one of %s", key, known.data) : LS_OK;
    if (value && rc == LS_OK)
        *out = i;
    text_free(&known);
    return rc;
}

size_t graph_find_type(const struct graph_schema *schema, const char *name)
{
    size_t type = 0;
    while (type < schema->type_count && !text_equal(schema->types[type].name, name))
        type++;
    return type;
}

/* It becomes part of the names of files and of HDF5 groups. */
static bool is_type_name(const char *name)
{
    for (const char *at = name; *at; at++)
        if (*at == '/' || (unsigned char)*at < ' ')
            return false;
    return *name && strlen(name) <= MOST_TYPE_NAME_BYTES && !text_equal(name, ".");
}

static ls_status add_type(struct graph_schema *schema, const cJSON *entry, struct ls_error *err)
{
    if (!is_type_name(entry->string))
        return ls_fail(err, LS_INVALID, "its name must have 1 to %d bytes, and no slash or control character",
                       MOST_TYPE_NAME_BYTES);
    if (!cJSON_IsObject(entry) || graph_find_type(schema, entry->string) < schema->type_count)
        return ls_fail(err, LS_INVALID, "must be given once, as an object");
    struct entity_type *type = &schema->types[schema->type_count++];
    type->name = memory_string(entry->string);
    type->counts = memory_new(GRAPH_MOST_PARTITIONS, sizeof *type->counts);
    bool featurized = false;
    size_t dimension = schema->dimension;
    ls_status rc = read_count(entry, "num_partitions", GRAPH_MOST_PARTITIONS, &type->partitions, err);
    if (rc == LS_OK)
        rc = read_flag(entry, "featurized", &featurized, err);
    if (rc == LS_OK)
        rc = read_count(entry, "dimension", GRAPH_MOST_DIMENSIONS, &dimension, err);
    if (rc == LS_OK && featurized)
        return ls_fail(err, LS_INVALID, "featurized entities are not supported");
    if (rc == LS_OK && dimension != schema->dimension)
        return ls_fail(err, LS_INVALID, "has the dimension %zu, and all types must have the model's, %zu",
                       dimension, schema->dimension);
    return rc;
}

static ls_status read_types(struct graph_schema *schema, const cJSON *entities, struct ls_error *err)
{
    int count = cJSON_IsObject(entities) ? cJSON_GetArraySize(entities) : 0;
    if (count < 1 || count > GRAPH_MOST_TYPES)
        return ls_fail(err, LS_INVALID, "entities must name 1 to %d types", GRAPH_MOST_TYPES);
    schema->types = memory_new((size_t)count, sizeof *schema->types);
    for (const cJSON *entry = entities->child; entry; entry = entry->next) {
        ls_status rc = add_type(schema, entry, err);
        if (rc != LS_OK)
            return ls_wrap(err, rc, "entity type \"%.200s\"", entry->string);
    }
    return LS_OK;
}

static ls_status add_relation(struct graph_schema *schema, const cJSON *entry, struct ls_error *err)
{
    struct relation *relation = &schema->relations[schema->relation_count++];
    *relation = (struct relation){ .name = memory_string(json_string(entry, "name", "")), .weight = 1 };
    if (!*relation->name)
        return ls_fail(err, LS_INVALID, "it needs a name");
    for (int side = 0; side < SIDE_COUNT; side++) {
        const char *type = json_string(entry, graph_side_names[side], "");
        relation->types[side] = graph_find_type(schema, type);
        if (relation->types[side] == schema->type_count)
            return ls_fail(err, LS_INVALID, "its %s, \"%.200s\", is none of the entity types",
                           graph_side_names[side], type);
    }
    size_t op = OPERATOR_NONE;
    ls_status rc = read_choice(entry, "operator", graph_operator_names, OPERATOR_COUNT, &op, err);
    relation->op = (enum graph_operator)op;
    if (rc == LS_OK)
        rc = read_positive(entry, "weight", &relation->weight, err);
    if (rc == LS_OK)
        rc = read_flag(entry, "all_negs", &relation->all_negatives, err);
    if (rc == LS_OK && op == OPERATOR_COMPLEX_DIAGONAL && schema->dimension % 2)
        return ls_fail(err, LS_INVALID, "complex_diagonal needs an even dimension, not %zu",
                       schema->dimension);
    return rc;
}

static ls_status read_relations(struct graph_schema *schema, const cJSON *relations, struct ls_error *err)
{
    int count = cJSON_IsArray(relations) ? cJSON_GetArraySize(relations) : 0;
    if (count < 1)
        return ls_fail(err, LS_INVALID, "relations must be a list of at least one");
    if (schema->dynamic && count > 1)
        return ls_fail(err, LS_INVALID, "dynamic relations take one entry in relations, not %d", count);
    schema->relations = memory_new((size_t)count, sizeof *schema->relations);
    for (const cJSON *entry = relations->child; entry; entry = entry->next) {
        ls_status rc = add_relation(schema, entry, err);
        if (rc != LS_OK)
            return ls_wrap(err, rc, "relation %zu (\"%.200s\")", schema->relation_count - 1,
                           json_string(entry, "name", ""));
    }
    schema->relation_ids = schema->dynamic ? 0 : schema->relation_count;
    return LS_OK;
}

ls_status graph_schema_read(struct graph_schema *schema, const cJSON *config, struct ls_error *err)
{
    *schema = (struct graph_schema){ .global_embedding = true };
    if (!cJSON_IsObject(config))
        return ls_fail(err, LS_INVALID, "a config must be an object");
    size_t comparator = COMPARATOR_COS;
    ls_status rc = read_count(config, "dimension", GRAPH_MOST_DIMENSIONS, &schema->dimension, err);
    if (rc == LS_OK)
        rc = read_choice(config, "comparator", graph_comparator_names, COMPARATOR_COUNT, &comparator, err);
    schema->comparator = (enum graph_comparator)comparator;
    if (rc == LS_OK)
        rc = read_flag(config, "dynamic_relations", &schema->dynamic, err);
    if (rc == LS_OK)
        rc = read_flag(config, "bias", &schema->bias, err);
    if (rc == LS_OK)
        rc = read_flag(config, "global_emb", &schema->global_embedding, err);
    if (rc == LS_OK)
        rc = read_positive(config, "max_norm", &schema->max_norm, err);
    if (rc == LS_OK)
        rc = read_types(schema, json_member(config, "entities"), err);
    return rc == LS_OK ? read_relations(schema, json_member(config, "relations"), err) : rc;
}

/* 0.1f is written as 0.1. */
static double widen(float value)
{
    char digits[SHORTEST_SIZE + 1] = "";
    shortest_float(digits, value);
    return strtod(digits, NULL);
}

cJSON *graph_schema_write(const struct graph_schema *schema)
{
    cJSON *config = cJSON_CreateObject(), *entities = json_set(config, "entities", cJSON_CreateObject());
    cJSON *relations = json_set(config, "relations", cJSON_CreateArray());
    for (size_t i = 0; i < schema->type_count; i++) {
        cJSON *entry = json_set_member(entities, schema->types[i].name, cJSON_CreateObject());
        if (schema->types[i].partitions)
            json_set_number(entry, "num_partitions", (double)schema->types[i].partitions);
    }
    for (size_t i = 0; i < schema->relation_count; i++) {
        const struct relation *relation = &schema->relations[i];
        cJSON *entry = json_append_object(relations);
        json_set_string(entry, "name", relation->name);
        for (int side = 0; side < SIDE_COUNT; side++)
            json_set_string(entry, graph_side_names[side], schema->types[relation->types[side]].name);
        json_set_string(entry, "operator", graph_operator_names[relation->op]);
        json_set_number(entry, "weight", widen(relation->weight));
        json_set_bool(entry, "all_negs", relation->all_negatives);
    }
    json_set_bool(config, "dynamic_relations", schema->dynamic);
    if (schema->dimension)
        json_set_number(config, "dimension", (double)schema->dimension);
    json_set_string(config, "comparator", graph_comparator_names[schema->comparator]);
    json_set_bool(config, "bias", schema->bias);
    json_set_bool(config, "global_emb", schema->global_embedding);
    if (schema->max_norm > 0)
        json_set_number(config, "max_norm", widen(schema->max_norm));
    return config;
}

static ls_status lay_out_grid(struct graph_schema *schema, struct ls_error *err)
{
    const struct entity_type *first = NULL;
    for (size_t i = 0; i < schema->type_count; i++) {
        const struct entity_type *type = &schema->types[i];
        if (type->partitions < 1 || type->partitions > GRAPH_MOST_PARTITIONS)
            return ls_fail(err, LS_INVALID, "entity type \"%s\" needs num_partitions, from 1 to %d",
                           type->name, GRAPH_MOST_PARTITIONS);
        if (type->partitions > 1 && first && type->partitions != first->partitions)
            return ls_fail(
                err, LS_INVALID,
                "entity type \"%s\" has %zu partitions and \"%s\" has %zu: all that are partitioned "
                "need the same number",
                first->name, first->partitions, type->name, type->partitions);
        first = type->partitions > 1 ? type : first;
    }
    for (int side = 0; side < SIDE_COUNT; side++) {
        schema->grid[side] = 1;
        for (size_t i = 0; i < schema->relation_count; i++)
            schema->grid[side] =
                LS_MAX(schema->grid[side], schema->types[schema->relations[i].types[side]].partitions);
    }
    return LS_OK;
}

static size_t operators_of_entry(const struct graph_schema *schema)
{
    return schema->dynamic ? schema->relation_ids * SIDE_COUNT : 1;
}

ls_status graph_schema_lay_out(struct graph_schema *schema, struct ls_error *err)
{
    size_t count = 0;
    if (!schema->dynamic)
        schema->relation_ids = schema->relation_count;
    for (size_t i = 0; i < schema->relation_count; i++) {
        size_t size = graph_operator_size(schema->relations[i].op, schema->dimension);
        if (size && operators_of_entry(schema) > (most_shared - count) / size)
            return ls_fail(err, LS_INVALID, "the operators of %zu relations would have over %zu parameters",
                           schema->relation_ids, most_shared);
        schema->relations[i].first_parameter = count;
        count += size * operators_of_entry(schema);
    }
    for (size_t i = 0; schema->global_embedding && i < schema->type_count; i++) {
        schema->types[i].global = count;
        count += schema->dimension;
    }
    schema->shared_count = count;
    return lay_out_grid(schema, err);
}

void graph_schema_free(struct graph_schema *schema)
{
    for (size_t i = 0; i < schema->type_count; i++) {
        free(schema->types[i].name);
        free(schema->types[i].counts);
    }
    for (size_t i = 0; i < schema->relation_count; i++)
        free(schema->relations[i].name);
    free(schema->types);
    free(schema->relations);
    *schema = (struct graph_schema){ 0 };
}

size_t graph_operator_size(enum graph_operator op, size_t dimension)
{
    if (op == OPERATOR_LINEAR || op == OPERATOR_AFFINE)
        return dimension * (dimension + (op == OPERATOR_AFFINE));
    return op == OPERATOR_NONE ? 0 : dimension;
}

void graph_shared_initialize(const struct graph_schema *schema, float *shared)
{
    size_t dimension = schema->dimension;
    for (size_t i = 0; i < schema->shared_count; i++)
        shared[i] = 0;
    for (size_t i = 0; i < schema->relation_count; i++) {
        enum graph_operator op = schema->relations[i].op;
        size_t size = graph_operator_size(op, dimension);
        size_t ones = op == OPERATOR_COMPLEX_DIAGONAL ? dimension / 2 : dimension;
        size_t stride = op == OPERATOR_LINEAR || op == OPERATOR_AFFINE ? dimension + 1 : 1;
        if (op == OPERATOR_NONE || op == OPERATOR_TRANSLATION)
            continue;
        for (size_t number = 0; number < operators_of_entry(schema); number++)
            for (size_t k = 0; k < ones; k++)
                shared[schema->relations[i].first_parameter + number * size + k * stride] = 1;
    }
}
